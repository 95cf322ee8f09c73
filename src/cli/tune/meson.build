cli_sources += files(
  'changes.c',
  'export.c',
  'options.c',
  'run.c',
  'try.c',
)
