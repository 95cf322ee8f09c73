/* The sleepers of one run, each in a process of its own. */
#pragma once

#include "noise/measurers/process.h"
#include "noise/measurers/sleeper_loop.h"

struct sleeper {
	int cpu;   /* or MEASURER_ANY_CPU */
	pid_t pid; /* it stays when the process has ended */
	struct measurer_process process;
	struct sleeper_shared *shared; /* NULL until it has been started */
};

/* Start from `{ 0 }`. */
struct sleeper_set {
	struct sleeper *sleepers;
	size_t count;
	struct sleeper_common *common;
	uint64_t stopped_ns; /* as in their rings; 0 until sleeper_set_stop */
};

/* Makes room for that many sleepers, and starts none. Returns 0 or -ENOMEM. */
int sleeper_set_init(struct sleeper_set *set, size_t count);
/*
 * As measurer_process_start. A sleeper that has been started before gets a new tally, and must
 * have been ended.
 */
int sleeper_set_start(struct sleeper_set *set, struct sleeper *sleeper,
		      const struct measurer_place *place, const struct sleeper_settings *settings,
		      bool must_lock_memory, struct error *err);
/* Lets one sleeper run, or all of them. */
void sleeper_release(const struct sleeper_set *set, struct sleeper *sleeper);
void sleeper_set_release(struct sleeper_set *set);
/* From now on, no sleeper counts a wake-up. It may be called again. */
void sleeper_set_stop(struct sleeper_set *set);
/* Ends one sleeper's process, or all of them. Their tallies stay. */
void sleeper_end(struct sleeper *sleeper, const struct cpuset *refuge);
void sleeper_set_end(struct sleeper_set *set, const struct cpuset *refuge);
/* The processes must have been ended. Accepts a zeroed one. */
void sleeper_set_free(struct sleeper_set *set);
