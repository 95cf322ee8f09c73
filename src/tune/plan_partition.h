/* Decides whether the quiet CPUs get a cpuset partition, and plans the steps to it. */
#pragma once

#include "tune/workload.h"

/* Sets `*has_partition` to whether the CPUs will be in CGROUP_QUIET once the plan is applied. */
int plan_partition(struct planner *planner, const struct tune_workload *workload,
		   bool *has_partition);
