core_sources += files(
  'budget.c',
  'cause_id.c',
  'clock.c',
  'clock_source.c',
  'decode.c',
  'format.c',
  'perf_source.c',
  'snapshot.c',
  'tracefs_buffer.c',
  'tracefs_instance.c',
  'tracepoints.c',
  'wall_clock.c',
)
