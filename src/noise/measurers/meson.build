core_sources += files(
  'process.c',
  'sleeper_loop.c',
  'sleeper_set.c',
)
