core_sources += files(
  'aggregates.c',
  'apply.c',
  'condition.c',
  'processor.c',
  'scope.c',
)
