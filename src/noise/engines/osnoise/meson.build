core_sources += files(
  'engine.c',
  'samples.c',
  'settings.c',
  'threads.c',
)
