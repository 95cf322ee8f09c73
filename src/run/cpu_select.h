/* Which CPUs are measured, which are left alone, and where we run ourselves. */
#pragma once

#include "run/run.h"

struct cpu_selection {
	struct cpuset cpus, housekeeping;
	bool has_default_cpus; /* nobody has picked these CPUs as the ones that must be quiet */
};

/* Our affinity, and what our cpuset would let us widen it to. */
struct cpu_select_limits {
	struct cpuset affinity, allowed;
	struct cpuset occupied, rt_busy; /* from the look; the caller fills these in */
	struct cpuset workload_allowed, workload_used; /* and these, for a process to be watched */
};

int cpu_select_read_limits(struct cpu_select_limits *out, struct error *err);
/* Decides from its arguments and the host's files alone. */
int cpu_select(const struct run_request *request, const struct host *host,
	       const struct cpu_select_limits *limits, struct cpu_selection *out,
	       struct error *err);
