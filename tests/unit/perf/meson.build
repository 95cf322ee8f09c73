foreach name : ['test_counting', 'test_ring']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
