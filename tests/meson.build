cmocka = dependency('cmocka')

unit = declare_dependency(include_directories: 'unit', dependencies: [core, cmocka])

foreach area : ['agent', 'base', 'host', 'noise', 'perf', 'remedy', 'result', 'run', 'trace',
                'tune']
  subdir('unit' / area)
endforeach

# The end-to-end tests run these.
foreach name : ['disturb', 'lines', 'name_stacks', 'perf_rows', 'rediagnose']
  executable(name, 'tools/' + name + '.c', dependencies: core)
endforeach
foreach name : ['planted', 'staller']
  executable(name, 'tools/' + name + '.c', dependencies: dependency('threads'),
             override_options: ['b_sanitize=none', 'optimization=2'],
             c_args: ['-fomit-frame-pointer', '-fno-optimize-sibling-calls'])
endforeach
executable('bare_reads', 'tools/bare_reads.c')
executable('crowded_top', 'tools/crowded_top.c', '../src/cli/screen.c', dependencies: [core, ncurses])
executable('failing', 'tools/failing.c', dependencies: program,
           link_args: '-Wl,--wrap=' + ',--wrap='.join(['malloc', 'calloc', 'realloc', 'reallocarray',
                                                       'strdup', 'strndup', 'write',
                                                       'sched_setaffinity', 'mkdir', 'rmdir',
                                                       'unlink', 'rename']))
shared_module('fake-pmu', 'lab/resctrl-sim/fake-pmu.c', name_prefix: '',
              override_options: ['b_sanitize=none'], c_args: '-U_GNU_SOURCE')
shared_module('known-pmu', 'lab/known-pmu.c', name_prefix: '',
              override_options: ['b_sanitize=none'], c_args: '-U_GNU_SOURCE')
executable('resctrl-sim', 'lab/resctrl-sim/resctrl-sim.c', 'lab/resctrl-sim/control.c',
           'lab/resctrl-sim/groups.c', 'lab/resctrl-sim/operations.c', 'lab/resctrl-sim/state.c',
           'lab/resctrl-sim/tree.c', 'lab/resctrl-sim/values.c',
           dependencies: [dependency('fuse3', include_type: 'system'), dependency('threads')],
           override_options: ['b_sanitize=none'], c_args: ['-U_GNU_SOURCE', '-Wno-unused-parameter'])
