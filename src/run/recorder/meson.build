core_sources += files(
  'disk_irqs.c',
  'recorder.c',
  'ring.c',
  'store.c',
)
