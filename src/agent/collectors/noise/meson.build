core_sources += files(
  'collector.c',
  'metrics.c',
  'owner_series.c',
)
