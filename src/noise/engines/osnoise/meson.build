core_sources += files(
  'cleanup.c',
  'engine.c',
  'settings.c',
  'threads.c',
)
