subdir('audit')
subdir('rules')

core_sources += files(
  'boot_change.c',
  'candidates.c',
  'findings.c',
  'isolation_plan.c',
  'rule.c',
)
