/* Which CPUs are measured, which are left alone, and where we run ourselves. */
#pragma once

#include "measure/measure.h"

struct plan {
	struct cpuset cpus, housekeeping;
};

/* Our affinity, and what our cpuset would let us widen it to. */
struct plan_limits {
	struct cpuset affinity, allowed;
};

int plan_read_limits(struct plan_limits *out, struct error *err);
/* Decides from its arguments and the host's files alone. */
int plan_choose(const struct measure_request *request, const struct host *host,
		const struct plan_limits *limits, struct plan *out, struct error *err);

/* Watches the CPUs for a moment, and marks those that other work occupies as not measured. */
int plan_skip_occupied(const struct task_view *tasks, struct noise_result *result,
		       struct error *err);
