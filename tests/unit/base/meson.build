foreach name : ['test_base']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
