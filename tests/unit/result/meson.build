foreach name : ['test_cause_details', 'test_compare', 'test_file', 'test_owner_table', 'test_rank',
                'test_stall_names', 'test_verdict']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
