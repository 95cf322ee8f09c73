core_sources += files(
  'cpu_share.c',
  'engine.c',
  'sched_tracker.c',
  'thread_table.c',
  'unmatched_waits.c',
)
