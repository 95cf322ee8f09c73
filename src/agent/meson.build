subdir('collectors')
subdir('config')
subdir('delivery')
subdir('metric')
subdir('processor')
subdir('receivers')
subdir('sinks')

core_sources += files(
  'agent.c',
  'housekeeping.c',
  'layout.c',
  'pipeline.c',
  'reload.c',
  'router.c',
  'schedule.c',
  'service.c',
  'setup.c',
  'shutdown.c',
)
