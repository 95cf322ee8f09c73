/* What a rule of the audit is given. The rules are in the other audit_*.c files. */
#pragma once

#include "diagnose/audit/audit.h"
#include "diagnose/rule.h"

/* A rule gets the first member, and finds the rest from it. */
struct audit_context {
	struct advice advice;
	struct candidate candidate; /* its CPUs are all those of the audit, until audit_blame */
	const struct cpuset *cpus;
	struct audit_check *check;
};

/* Narrows the finding to the audited CPUs among `cpus`, or outside them. False if none is left. */
bool audit_blame(struct advice *advice, const struct cpuset *cpus);
bool audit_blame_outside(struct advice *advice, const struct cpuset *cpus);
/* The rule cannot tell, as that file or folder cannot be read. */
void audit_cannot_read(struct advice *advice, const char *path);
/* Says that a remedy has been applied, and takes effect by itself. */
void audit_note_pending(struct advice *advice, const char *text);

/* What a rule has found, with the names of the first few. Start from `{ 0 }`. */
struct audit_offenders {
	struct buf names;
	size_t count;
	struct cpuset cpus;
};

#define AUTO_OFFENDERS __attribute__((cleanup(audit_offenders_free)))
void audit_offenders_free(struct audit_offenders *offenders);
void audit_offenders_add(struct audit_offenders *offenders, const struct cpuset *cpus,
			 const char *name);

advise_fn audit_isolcpus, audit_nohz_full, audit_rcu_nocbs, audit_sibling, audit_governor;
advise_fn audit_idle_states, audit_watchdog, audit_nmi_watchdog, audit_realtime_limit;
advise_fn audit_huge_pages, audit_numa_balancing, audit_clock_source;
advise_fn audit_cpusets, audit_irqs, audit_managed_irqs, audit_irqbalance, audit_workqueues;
advise_fn audit_threads;
