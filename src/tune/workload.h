/* The threads that are meant to run on the quiet CPUs, and where each of them is to go. */
#pragma once

#include "tune/planner.h"

struct tune_workload {
	struct tune_workload_thread {
		pid_t id, process;
		struct cpuset *pin; /* the quiet CPUs that it is pinned to, or NULL */
		bool is_pinned_elsewhere;
	} * threads; /* ascending */
	size_t count;
	size_t pinned_count, elsewhere_count;
};

#define AUTO_TUNE_WORKLOAD __attribute__((cleanup(tune_workload_free)))
/* Lists the request's workload, and those in the journal, with their descendants. */
int tune_workload_read(struct tune_workload *out, const struct planner *planner);
void tune_workload_free(struct tune_workload *workload);

/* NULL if the thread is not the workload's. */
const struct tune_workload_thread *tune_workload_find(const struct tune_workload *workload,
						      pid_t id);
/* Whether only some threads are pinned to the quiet CPUs, so that the others must stay outside. */
bool tune_workload_is_split(const struct tune_workload *workload);
/* Whether its processes can safely leave their cgroups. If not, `why` says so. */
bool tune_workload_can_move(const struct tune_workload *workload, const struct planner *planner,
			    struct error *why);
