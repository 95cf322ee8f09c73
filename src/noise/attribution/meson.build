core_sources += files(
  'accounting.c',
  'attribution.c',
  'entry_cost.c',
  'gap_stats.c',
  'offcpu.c',
  'origins.c',
  'rhythm.c',
  'steal.c',
  'train_search.c',
  'trains.c',
  'untraced.c',
)
