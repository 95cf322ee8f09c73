core_sources += files(
  'book.c',
  'chain.c',
  'classify.c',
  'episode.c',
  'events.c',
  'history.c',
  'stay.c',
  'thread_time.c',
  'tracker.c',
)
