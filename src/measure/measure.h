/* One run, from the choice of CPUs to the result. */
#pragma once

#include "diagnose/result.h"
#include "host/priority.h"
#include "noise/capture.h"

struct measure_progress {
	uint64_t elapsed_ns;		   /* since measuring started */
	bool is_warming_up;		   /* it has not yet */
	const struct noise_result *so_far; /* each CPU's count, noise and maximum are current */
};

enum engine_choice {
	ENGINE_PROBE,
	ENGINE_TRACER,
	ENGINE_BEST, /* the tracer where it can run */
};

struct measure_request {
	const char *root;
	struct cpuset cpus;	    /* empty: the quiet ones, or all but one core */
	bool defaults_to_all;	    /* or every CPU */
	struct cpuset housekeeping; /* empty: what is left */
	bool force;		    /* probe an occupied CPU too */
	uint64_t duration_ns;	    /* 0: until a signal */
	uint64_t warm_up_ns;
	uint64_t threshold_ns;
	uint64_t runtime_ns, period_ns; /* both 0 to measure without a break */
	bool has_priority;
	struct priority priority;
	const char *cgroup;
	enum engine_choice engine;
	enum noise_depth depth;
	bool disables_irqs;
	const struct capture_request *capture; /* NULL to keep no trace */
	bool may_block; /* in mid-run, on work that ordinary threads must do */
	bool is_urgent; /* the observer must hear of a gap within 100 ms */
	struct noise_observer observer;
	/* Called after each reading of the rings, with the observer's context; true ends the run.
	 * May be NULL. */
	bool (*on_progress)(void *context, const struct measure_progress *progress);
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
/* These two serve from the first call of the observer on. NULL if no trace is kept. */
struct capture *measure_capture(const struct measurement *measurement);
uint64_t measure_elapsed_ns(const struct measurement *measurement);
void measure_close(struct measurement *measurement);
DEFINE_AUTO(struct measurement *, measure_close)
