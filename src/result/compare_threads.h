/* What changed between two runs for each watched thread. A restart changes ids, so it goes by name.
 */
#pragma once

#include "result/noise.h"

/* All of one run's threads that have the same name. */
struct compare_threads_side {
	bool is_present;
	uint64_t max_ns, p99_ns; /* of their stalls; the highest of any of them */
	double stalled_ns_per_s;
	uint64_t reason_max_ns[STALL_REASONS];
	uint64_t wakeups, latency_ns, max_latency_ns; /* of their sleeps on timers */
};

struct compare_threads_row {
	const char *name; /* it points into a result */
	struct compare_threads_side before, after;
};

/*
 * Lists the names, with the largest change of the longest stall first. There are none unless both
 * runs have followed stalls, and either both or neither could see locks. The caller frees the list.
 * Returns 0 or -ENOMEM.
 */
int compare_threads(const struct noise_result *before, const struct noise_result *after,
		    struct compare_threads_row **rows, size_t *count);
