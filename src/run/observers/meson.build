core_sources += files(
  'continuous.c',
  'gap_log.c',
  'rtla_stats.c',
  'top_model.c',
)
