core_sources += files(
  'frames.c',
  'kernel_frames.c',
  'kernel_symbols.c',
  'limit_note.c',
  'namer.c',
  'store.c',
  'symbols.c',
  'table.c',
)
