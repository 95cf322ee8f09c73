/*
 * Turns the measured causes of a run into findings, each with a remedy that fits this machine. It
 * reads the machine's settings and changes none. The functions return 0 or -ENOMEM.
 */
#pragma once

#include "diagnose/context.h"
#include "result/run.h"

#define FINDING_LIMIT 32

/*
 * Replaces the result's findings. Call it after kernel functions have been named, and soon after
 * the run, while its threads are likely to be still there.
 */
int diagnose_run(struct result *result, const struct host *host, const struct task_view *tasks,
		 enum cpu_choice choice);

/* The same for a result that shows only some CPUs of a run. No work is moved to `needed` CPUs. */
int diagnose_part_of_run(struct result *result, const struct host *host,
			 const struct task_view *tasks, enum cpu_choice choice,
			 const struct cpuset *needed);

/* The same with a context that the audit shares. The findings may add to the context's plan. */
int diagnose_in_context(struct result *result, struct diagnose_context *context);
