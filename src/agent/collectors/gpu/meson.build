core_sources += files(
  'naming.c',
  'nvidia.c',
  'nvml.c',
  'rocm_smi.c',
)
