core_sources += files(
  'audit.c',
  'inspection.c',
  'irqs.c',
  'placement.c',
  'program.c',
  'settings.c',
)
