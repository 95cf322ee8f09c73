core_sources += files(
  'boot.c',
  'contention.c',
  'devices.c',
  'interrupts.c',
  'kworker.c',
  'origins.c',
  'owners.c',
  'realtime.c',
  'table.c',
  'threads.c',
  'timers.c',
  'unexplained.c',
)
