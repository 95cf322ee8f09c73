cli_sources += files(
  'actions.c',
  'agent.c',
  'check.c',
  'command.c',
  'exports.c',
  'idle_flags.c',
  'intervals.c',
  'launch.c',
  'main.c',
  'osnoise.c',
  'rdt.c',
  'report.c',
  'rtla_flags.c',
  'rtla_run.c',
  'spike_command.c',
  'stat.c',
  'stat_groups.c',
  'timerlat.c',
  'timerlat_flags.c',
  'top.c',
  'values.c',
  'why.c',
  'why_flags.c',
)
cli_sources += files(has['ncurses'] ? 'screen.c' : 'screen_none.c')
subdir('cyclictest')
subdir('tune')
