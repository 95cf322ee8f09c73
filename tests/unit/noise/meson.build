foreach name : ['test_attribution', 'test_attribution_generated', 'test_attribution_stacks',
                'test_cpu_queue', 'test_engines', 'test_gap_stats', 'test_probe', 'test_rhythm',
                'test_sched_tracker', 'test_stalls', 'test_stalls_generated', 'test_steal',
                'test_sleeper', 'test_wakeups']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
