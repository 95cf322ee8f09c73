foreach name : ['test_spread']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
