core_sources += files(
  'action.c',
  'knob.c',
)
