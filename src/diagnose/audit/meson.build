core_sources += files(
  'audit.c',
  'irqs.c',
  'placement.c',
  'settings.c',
)
