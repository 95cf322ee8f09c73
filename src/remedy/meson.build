core_sources += files(
  'access_cpuset.c',
  'access_irqbalance.c',
  'access_task.c',
  'action.c',
  'knob.c',
  'knob_table.c',
)
