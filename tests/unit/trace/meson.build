foreach name : ['test_address_space', 'test_bpf_reader', 'test_bpf_source', 'test_capture_decode',
                'test_demangle', 'test_perf_record', 'test_reorder_queue', 'test_stack_table',
                'test_symbol_files', 'test_thread_set']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
