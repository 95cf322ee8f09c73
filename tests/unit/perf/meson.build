foreach name : ['test_counting']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
