/* The helpers that the audit's rules share. */

#include "diagnose/audit/inspection.h"

#define OFFENDERS_SHOWN 5

bool audit_narrow_to(struct audit_inspection *inspection, const struct cpuset *cpus)
{
	inspection->candidate.cpus = cpuset_common(&inspection->draft.context->plan.reported, cpus);
	draft_update_cpus(&inspection->draft);
	return !cpuset_is_empty(&inspection->candidate.cpus);
}

bool audit_narrow_outside(struct audit_inspection *inspection, const struct cpuset *cpus)
{
	struct cpuset rest = cpuset_minus(&inspection->draft.context->plan.reported, cpus);

	return audit_narrow_to(inspection, &rest);
}

void audit_cannot_read(struct audit_inspection *inspection, const char *what)
{
	inspection->check->outcome = OUTCOME_UNKNOWN;
	STR_FORMAT(inspection->check->reason, "%s cannot be read", what);
}

void audit_offenders_free(struct audit_offenders *offenders)
{
	buf_free(&offenders->names);
}

void audit_offenders_add(struct audit_offenders *offenders, const struct cpuset *cpus,
			 const char *name)
{
	offenders->cpus = cpuset_union(&offenders->cpus, cpus);
	if (offenders->count < OFFENDERS_SHOWN)
		buf_printf(&offenders->names, "%s%s", offenders->count ? ", " : "", name);
	else if (offenders->count == OFFENDERS_SHOWN)
		buf_puts(&offenders->names, ", and more");
	offenders->count++;
}
