core_sources += files(
  'cgroup_counts.c',
  'counter.c',
  'counting.c',
  'energy.c',
  'energy_find.c',
  'event.c',
  'event_parts.c',
  'event_sets.c',
  'events.c',
  'group.c',
  'likwid_events.c',
  'machine.c',
  'names.c',
  'pmu.c',
  'ring.c',
  'scope.c',
  'series.c',
  'smi.c',
  'topdown.c',
  'tracepoint.c',
)
if has['libpfm']
  core_sources += files('libpfm.c')
endif
