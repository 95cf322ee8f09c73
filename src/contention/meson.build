core_sources += files(
  'cache.c',
  'pmu.c',
  'power.c',
  'sample.c',
  'sibling.c',
  'thermal.c',
)
