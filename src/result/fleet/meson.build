core_sources += files(
  'change.c',
  'draft.c',
  'fleet.c',
  'gather.c',
  'outliers.c',
  'summary.c',
  'traits.c',
  'words.c',
)
