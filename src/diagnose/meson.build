subdir('audit')
subdir('rules')

core_sources += files(
  'boot_change.c',
  'candidate.c',
  'classify.c',
  'context.c',
  'draft.c',
  'findings.c',
  'isolation_plan.c',
  'origin.c',
  'owner_merge.c',
  'owner_plan.c',
)
