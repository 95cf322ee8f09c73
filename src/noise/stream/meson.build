core_sources += files(
  'cpu_queue.c',
  'delayed_threads.c',
  'gap_writer.c',
  'tracing.c',
  'workload.c',
)
