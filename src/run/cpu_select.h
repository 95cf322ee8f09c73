/* Which CPUs are measured, which are left alone, and where we run ourselves. */
#pragma once

#include "run/run.h"

struct plan {
	struct cpuset cpus, housekeeping;
	bool is_survey; /* nobody has picked these CPUs as the ones that must be quiet */
};

/* Our affinity, and what our cpuset would let us widen it to. */
struct plan_limits {
	struct cpuset affinity, allowed;
	struct cpuset occupied, hogged; /* from the look; the caller fills these in */
	struct cpuset workload_allowed, workload_used; /* and these, for a process to be watched */
};

int plan_read_limits(struct plan_limits *out, struct error *err);
/* Decides from its arguments and the host's files alone. */
int plan_choose(const struct measure_request *request, const struct host *host,
		const struct plan_limits *limits, struct plan *out, struct error *err);
