core_sources += files(
  'document.c',
  'node.c',
  'options.c',
)
