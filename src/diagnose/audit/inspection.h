/*
 * What a rule of the audit works with. A rule that writes no evidence has passed, unless it has
 * said that it cannot read the setting.
 */
#pragma once

#include "diagnose/audit/audit.h"
#include "diagnose/draft.h"

struct audit_inspection {
	struct draft draft;
	struct candidate candidate; /* the draft's; it has all audited CPUs until it is narrowed */
	const struct audit_program *program; /* or NULL */
	struct audit_check *check;
};

/* Narrows the finding to the audited CPUs among `cpus`, or outside them. False if none is left. */
bool audit_narrow_to(struct audit_inspection *inspection, const struct cpuset *cpus);
bool audit_narrow_outside(struct audit_inspection *inspection, const struct cpuset *cpus);
/* Makes the outcome unknown, because `what`, such as a file, cannot be read. */
void audit_cannot_read(struct audit_inspection *inspection, const char *what);

/* The threads, IRQs or cgroups that a rule has found, with the first few names. Start from zero. */
struct audit_offenders {
	struct buf names;
	size_t count;
	struct cpuset cpus;
};

#define AUTO_OFFENDERS __attribute__((cleanup(audit_offenders_free)))
void audit_offenders_free(struct audit_offenders *offenders);
void audit_offenders_add(struct audit_offenders *offenders, const struct cpuset *cpus,
			 const char *name);
