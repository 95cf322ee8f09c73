# In the order of the layers, which scripts/lib/check_layers.py enforces.
core_sources = []
cli_sources = []
foreach folder : ['base', 'host', 'perf', 'rdt', 'trace', 'result', 'noise', 'contention',
                  'remedy', 'diagnose', 'run', 'tune', 'view', 'agent', 'cli']
  subdir(folder)
endforeach

core = declare_dependency(
  link_with: static_library('core', core_sources, dependencies: libraries),
  include_directories: '.',
  dependencies: libraries)
program = declare_dependency(
  link_whole: static_library('cli', cli_sources, dependencies: [core, ncurses]),
  dependencies: [core, ncurses])
