foreach name : ['test_perf_record', 'test_reorder_queue']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
