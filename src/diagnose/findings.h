/* Turns measured causes into findings, each with a remedy that fits this host. It changes nothing.
 */
#pragma once

#include "diagnose/cpu_choice.h"
#include "result/run.h"

#define FINDING_LIMIT 32

/*
 * Call it while the threads are likely to be still there, and after functions are named. A survey
 * covers CPUs that nobody has picked, so it gets no command that would set them all aside.
 */
int diagnose_run(struct result *result, const struct host *host, const struct task_view *tasks,
		 enum cpu_choice choice);

/* For a result that shows only a part of a run. No work is moved to the CPUs that are `needed`. */
int diagnose_part_of_run(struct result *result, const struct host *host,
			 const struct task_view *tasks, enum cpu_choice choice,
			 const struct cpuset *needed);

struct draft;
/* Replaces the findings with ones that agree with the plan of `common`, and may add to that. */
int diagnose_with_plan(struct result *result, const struct draft *common);
