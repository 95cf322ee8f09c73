core_sources += files(
  'disk_irqs.c',
  'naming.c',
  'recorder.c',
  'ring.c',
  'store.c',
)
