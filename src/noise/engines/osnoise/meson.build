core_sources += files(
  'engine.c',
  'settings.c',
  'threads.c',
)
