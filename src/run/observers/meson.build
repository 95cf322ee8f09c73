core_sources += files(
  'continuous.c',
  'gap_log.c',
  'owner_times.c',
  'rtla_stats.c',
  'task_log.c',
  'top_model.c',
)
