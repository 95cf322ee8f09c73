subdir('observers')
subdir('recorder')

core_sources += files(
  'cpu_select.c',
  'features.c',
  'finish.c',
  'occupancy.c',
  'proc_counters.c',
  'run.c',
  'setup.c',
  'source_names.c',
  'stacks.c',
  'starvation_check.c',
)
