/* What a rule of the audit is given. The rules are in the other audit_*.c files. */
#pragma once

#include "diagnose/audit/audit.h"
#include "diagnose/draft.h"

/* A rule gets the first member, and finds the rest from it. */
struct audit_inspection {
	struct draft draft;
	struct candidate candidate; /* its CPUs are all those of the audit, until audit_narrow_to */
	const struct cpuset *cpus;
	struct audit_check *check;
};

/* Narrows the finding to the audited CPUs among `cpus`, or outside them. False if none is left. */
bool audit_narrow_to(struct draft *draft, const struct cpuset *cpus);
bool audit_narrow_outside(struct draft *draft, const struct cpuset *cpus);
/* The rule cannot tell, as that file or folder cannot be read. */
void audit_cannot_read(struct draft *draft, const char *path);
/* Says that a remedy has been applied, and takes effect by itself. */
void audit_note_pending(struct draft *draft, const char *text);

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

draft_writer audit_isolcpus, audit_nohz_full, audit_rcu_nocbs, audit_sibling, audit_governor;
draft_writer audit_idle_states, audit_watchdog, audit_nmi_watchdog, audit_realtime_limit;
draft_writer audit_huge_pages, audit_numa_balancing, audit_clock_source;
draft_writer audit_cpusets, audit_irqs, audit_managed_irqs, audit_irqbalance, audit_workqueues;
draft_writer audit_threads;
