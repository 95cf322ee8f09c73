core_sources += files(
  'change.c',
  'fleet.c',
  'gather.c',
  'outliers.c',
  'summary.c',
  'traits.c',
  'words.c',
)
