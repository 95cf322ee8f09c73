foreach name : ['test_host', 'test_owner']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
