core_sources += files(
  'busiest_thread.c',
  'cpu_share.c',
  'engine.c',
  'membership.c',
  'sched_events.c',
  'sched_tracker.c',
  'sleepers.c',
  'thread_table.c',
  'unmatched_waits.c',
  'watched_cpu.c',
  'workload.c',
)
