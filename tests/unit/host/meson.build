foreach name : ['test_host']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
