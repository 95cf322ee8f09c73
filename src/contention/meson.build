core_sources += files(
  'cache.c',
  'pmu.c',
  'sample.c',
)
