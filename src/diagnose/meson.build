subdir('audit')
subdir('rules')

core_sources += files(
  'boot_change.c',
  'classify.c',
  'findings.c',
  'isolation_plan.c',
  'draft.c',
)
