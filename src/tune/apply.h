/* Applies a plan, and starts a program on the quiet CPUs. The caller holds the journal's lock. */
#pragma once

#include "tune/plan.h"

/* Fails with the reason if tune_apply would refuse the plan. */
int tune_check_applicable(const struct tune_plan *plan, const struct host *host,
			  const struct tune_journal *journal, struct error *err);
/*
 * Makes the plan, journals it, writes each change and reads it back. A failure rolls back what this
 * call has changed, and then gives -ECANCELED. `plan` starts zeroed, and gets the states of the
 * changes, even after a failure.
 */
int tune_apply(struct tune_plan *plan, struct host *host, const struct tune_request *request,
	       struct tune_journal *journal, struct error *err);

/*
 * Moves this process to `cpus`, and into the partition that holds them, if any. Unless `journal` is
 * NULL, it notes the process as a workload.
 */
int tune_enter(const struct host *host, const struct cpuset *cpus, struct tune_journal *journal,
	       struct error *err);
