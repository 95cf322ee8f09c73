foreach name : ['test_compare', 'test_file', 'test_owner_table', 'test_rank', 'test_verdict']
  test(name, executable(name, name + '.c', dependencies: unit))
endforeach
