core_sources += files(
  'cmd.c',
  'cmd_events.c',
  'cmd_output.c',
  'cmd_process.c',
  'event.c',
  'event_cgroups.c',
  'outputs.c',
  'outputs_send.c',
)
