core_sources += files(
  'fleet.c',
  'heat_map.c',
  'table.c',
)
