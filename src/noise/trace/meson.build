core_sources += files(
  'decode.c',
  'perf_buffers.c',
  'snapshot.c',
  'tracepoints.c',
)
