core_sources += files(
  'aggregates.c',
  'apply.c',
  'condition.c',
  'constant.c',
  'processor.c',
  'scope.c',
)
