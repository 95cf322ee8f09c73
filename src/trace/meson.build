subdir('stacks')
subdir('bpf')

core_sources += files(
  'budget.c',
  'cause_id.c',
  'clock.c',
  'clock_source.c',
  'decode.c',
  'draft.c',
  'event.c',
  'format.c',
  'perf_record.c',
  'perf_release.c',
  'perf_source.c',
  'reorder_queue.c',
  'snapshot.c',
  'source.c',
  'targets.c',
  'thread_set.c',
  'tracefs_buffer.c',
  'tracefs_instance.c',
  'tracefs_source.c',
  'tracepoints.c',
  'wall_clock.c',
)
