/* Sums the wake-ups of one watched thread. */
#pragma once

#include "noise/attribution/wakeup_stats.h"

/* Set `out`, and zero the rest. */
struct thread_sums {
	struct noise_latency *out;
	struct gap_sums lengths;
	struct wakeup_stats parts;
	uint64_t deadline_ns,
		step_ns; /* the latest deadline, and how far it was from the one before */
	unsigned regular_steps;
};

/* The wake-up's `at_ns` is its deadline. `limit_ns` may be 0. Returns 0 or -ENOMEM. */
int thread_sums_add(struct thread_sums *sums, const struct noise_gap *wakeup, uint64_t limit_ns);
/* Completes `out`, and frees the rest. Returns 0 or -ENOMEM. */
int thread_sums_finish(struct thread_sums *sums);
void thread_sums_free(struct thread_sums *sums);
