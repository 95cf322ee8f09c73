core_sources += files(
  'engine.c',
  'loop.c',
  'process.c',
  'reader.c',
)
