cli_sources += files(
  'actions.c',
  'agent.c',
  'check.c',
  'command.c',
  'exports.c',
  'intervals.c',
  'launch.c',
  'main.c',
  'osnoise.c',
  'osnoise_flags.c',
  'rdt.c',
  'report.c',
  'stat.c',
  'top.c',
  'values.c',
  'why.c',
)
cli_sources += files(has['ncurses'] ? 'screen.c' : 'screen_none.c')
