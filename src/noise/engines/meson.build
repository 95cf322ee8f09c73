subdir('latency')
subdir('osnoise')
subdir('passive')
subdir('probe')

core_sources += files(
  'cleanup.c',
  'table.c',
)
