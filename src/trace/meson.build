core_sources += files(
  'budget.c',
  'cause_id.c',
  'clock.c',
  'clock_source.c',
  'format.c',
  'tracefs_buffer.c',
  'tracefs_instance.c',
  'wall_clock.c',
)
