foreach name : ['test_attribution', 'test_attribution_generated', 'test_cpu_queue',
                'test_gap_stats', 'test_probe', 'test_sched_tracker']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
foreach name : ['test_perf_record', 'test_reorder_queue']
  test(name, executable(name, '../trace/' + name + '.c', dependencies: unit))
endforeach
