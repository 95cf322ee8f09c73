/* Chooses the CPUs to measure, and the housekeeping CPUs on which quietcore itself runs. */
#pragma once

#include "run/run.h"

struct cpu_selection {
	struct cpuset cpus, housekeeping;
	bool has_default_cpus; /* the user named no CPUs, and more than one is measured */
};

/* Our affinity, and what our cpuset would let us widen it to. */
struct cpu_select_limits {
	struct cpuset affinity, allowed;
	struct cpuset occupied, rt_busy; /* the caller sets these, from the occupancy check */
	struct cpuset workload_allowed, workload_used; /* and these, for a named workload */
};

int cpu_select_read_limits(struct cpu_select_limits *out, struct error *err);
/* Decides from its arguments and the host's files alone. */
int cpu_select(const struct run_request *request, const struct host *host,
	       const struct cpu_select_limits *limits, struct cpu_selection *out,
	       struct error *err);
