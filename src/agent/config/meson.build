core_sources += files(
  'document.c',
  'node.c',
  'option_readers.c',
  'options.c',
  'spelling.c',
)
