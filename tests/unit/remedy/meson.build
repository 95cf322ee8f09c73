foreach name : ['test_action']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
