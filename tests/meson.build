cmocka = dependency('cmocka')

unit = declare_dependency(include_directories: 'unit', dependencies: [core, cmocka])

foreach path : [
  'agent/test_config',
  'agent/test_decode',
  'agent/test_encode',
  'agent/test_expr',
  'agent/test_units',
  'base/test_base',
  'host/test_host',
  'noise/test_attribution',
  'noise/test_attribution_generated',
  'noise/test_gap_stats',
  'noise/test_probe',
  'noise/test_sched_tracker',
  'perf/test_counting',
  'run/test_cpu_select',
  'run/test_rtla',
]
  name = path.split('/')[-1]
  test(name, executable(name, 'unit' / path + '.c', dependencies: unit))
endforeach

# These calls go to the simulated clock and disk.
simulated = ['clock_gettime', 'nanosleep', 'getrandom', 'pthread_create', 'pthread_setname_np',
             'pthread_timedjoin_np', 'pthread_cond_wait', 'pthread_cond_timedwait',
             'pthread_cond_signal', 'pthread_cond_broadcast', 'statvfs', 'statvfs64']
if has['sqlite']
  test('test_delivery',
       executable('test_delivery', 'unit/agent/test_delivery.c', dependencies: unit,
                  link_args: '-Wl,--wrap=' + ',--wrap='.join(simulated)),
       timeout: 300)
endif

# The end-to-end tests run these.
foreach name : ['disturb', 'lines', 'perf_rows', 'rediagnose']
  executable(name, 'tools/' + name + '.c', dependencies: core)
endforeach
executable('crowded_top', 'tools/crowded_top.c', '../src/cli/screen.c', dependencies: [core, ncurses])
executable('failing', 'tools/failing.c', dependencies: program,
           link_args: '-Wl,--wrap=' + ',--wrap='.join(['malloc', 'calloc', 'realloc', 'reallocarray',
                                                       'strdup', 'strndup', 'write']))
shared_module('fake-pmu', 'lab/resctrl-sim/fake-pmu.c', name_prefix: '',
              override_options: ['b_sanitize=none'], c_args: '-U_GNU_SOURCE')
executable('resctrl-sim', 'lab/resctrl-sim/resctrl-sim.c',
           dependencies: [dependency('fuse3', include_type: 'system'), dependency('threads')],
           override_options: ['b_sanitize=none'], c_args: ['-U_GNU_SOURCE', '-Wno-unused-parameter'])
