core_sources += files(
  'cpu_history.c',
  'thread_sums.c',
  'tracker.c',
)
