core_sources += files(
  'accounting.c',
  'attribution.c',
  'entry_cost.c',
  'gap_stats.c',
  'offcpu.c',
  'origins.c',
  'untraced.c',
)
