core_sources += files(
  'counters.c',
  'mon_group.c',
  'place.c',
  'plan.c',
  'rdt.c',
  'reader.c',
  'readings.c',
  'resctrl.c',
  'shares.c',
  'tasks.c',
)
