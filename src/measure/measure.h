/* One run, from the choice of CPUs to the result. */
#pragma once

#include "diagnose/result.h"
#include "host/priority.h"
#include "noise/attribution.h"

struct measure_progress {
	uint64_t elapsed_ns;		   /* since measuring started */
	bool is_warming_up;		   /* it has not yet */
	const struct noise_result *so_far; /* each CPU's count, noise and maximum are current */
};

struct measure_request {
	const char *root;
	struct cpuset cpus;	    /* empty: the quiet ones, or all but one core */
	struct cpuset housekeeping; /* empty: what is left */
	bool force;		    /* probe an occupied CPU too */
	uint64_t duration_ns;	    /* 0: until a signal */
	uint64_t warm_up_ns;
	uint64_t threshold_ns;
	uint64_t runtime_ns, period_ns; /* both 0 to measure without a break */
	bool has_priority;
	struct priority priority;
	const char *cgroup;
	bool wants_causes;
	struct noise_observer observer;
	/* Called about a hundred times a second, with the observer's context. May be NULL. */
	void (*on_progress)(void *context, const struct measure_progress *progress);
};

struct measurement;

/*
 * Measures until the time is up, the observer says so, or signals_wait does. `result` starts
 * zeroed. The caller moves to the housekeeping CPUs for good.
 *
 * `*measurement` must be closed even after a failure. That can take a second or more, so show the
 * result first.
 */
int measure_run(const struct measure_request *request, struct measurement **measurement,
		struct result *result, struct error *err);
void measure_close(struct measurement *measurement);
DEFINE_AUTO(struct measurement *, measure_close)
