core_sources += files(
  'cause.c',
  'cause_groups.c',
  'fields.c',
  'file.c',
  'finding.c',
  'fork_table.c',
  'kernel_functions.c',
  'noise.c',
  'process_tree.c',
  'run.c',
  'schema.c',
)
