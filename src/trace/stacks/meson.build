core_sources += files(
  'frames.c',
)
