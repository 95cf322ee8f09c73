foreach name : ['test_contention', 'test_cpu_select', 'test_rtla']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
