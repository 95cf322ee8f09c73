cli_sources += files(
  'command.c',
  'flags.c',
  'live.c',
  'threads.c',
)
