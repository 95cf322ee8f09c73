/* An engine finds the gaps of each lane's CPU, and puts them and their causes in the lane. */
#pragma once

#include "host/host.h"
#include "host/priority.h"
#include "noise/lanes.h"

#define NOISE_NEVER UINT64_MAX

struct noise_setup {
	const struct host *host;
	const struct task_view *tasks;
	struct cpuset housekeeping; /* where the reader runs */
	uint64_t threshold_ns;
	uint64_t runtime_ns, period_ns;	 /* both 0 to measure without a break */
	const struct priority *priority; /* of the measuring threads; NULL to leave it */
	const char *cgroup;		 /* a v2 folder for them; NULL to leave it */
	bool wants_causes;
};

/* The stretch that counts, on NOISE_CLOCK. Each end is NOISE_NEVER until it is known. */
struct noise_window {
	uint64_t start_ns, end_ns;
};

struct noise_engine {
	const char *name;
	/*
	 * Does everything that disturbs the CPUs, and returns with the engine ready to measure.
	 * It marks a CPU that it cannot measure in the lane's result. `*state` is for `close`
	 * even after a failure.
	 */
	int (*open)(void **state, const struct noise_setup *setup, struct lanes *lanes,
		    struct noise_result *result, struct error *err);
	/* Called once, when the window's start is set. */
	int (*start)(void *state, const struct noise_window *window, struct error *err);
	/* Adds what has happened, and moves each horizon; to the window's end soon after it. */
	int (*poll)(void *state, const struct noise_window *window, struct error *err);
	/* Gives the CPUs back, and adds what only the engine knows to the result. */
	int (*stop)(void *state, struct error *err);
	/* May take a second or more. Accepts NULL. */
	void (*close)(void *state);
};

extern const struct noise_engine probe_engine;
