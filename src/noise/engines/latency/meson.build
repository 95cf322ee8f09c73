core_sources += files(
  'engine.c',
  'tracer.c',
  'wakeup_writer.c',
)
