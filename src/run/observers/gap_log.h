/* Every gap of a run, for a timeline; or, past a limit, the longest. Start from `{ 0 }`. */
#pragma once

#include "result/noise.h"

#define GAP_LOG_LIMIT 100000

struct gap_log {
	struct gap_log_entry {
		int cpu;
		struct noise_gap gap;
	} * gaps;
	size_t count;
	uint64_t floor_ns; /* gaps no longer than this are left out */
	bool failed;
};

void gap_log_add(struct gap_log *log, int cpu, const struct noise_gap *gap);
/* Hands the gaps to their CPUs, and empties the log. */
int gap_log_move(struct gap_log *log, struct noise_result *result);
