core_sources += files(
  'collector.c',
  'counts.c',
  'evaluate.c',
  'groups.c',
  'lock_file.c',
  'plan.c',
  'resolve.c',
)
