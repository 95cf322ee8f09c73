/* Keeps every gap of a run for the exported timeline, or the longest if there are too many. */
#pragma once

#include "result/noise.h"

#define GAP_LOG_LIMIT 100000

struct gap_log_entry {
	int cpu;
	struct noise_gap gap;
};

/* Start from `{ 0 }`. */
struct gap_log {
	struct gap_log_entry *entries;
	size_t count;
	uint64_t floor_ns;    /* gaps no longer than this are left out */
	uint64_t keep_due_ns; /* for run_stacks_keep */
	int error;	      /* private; gap_log_move returns it */
};

/* Copies the gap, with its chain shortened to NOISE_CHAIN_LIMIT. */
void gap_log_add(struct gap_log *log, int cpu, const struct noise_gap *gap);
/*
 * Moves the gaps to their CPUs in `result`, drops those of other CPUs, and frees the log's memory.
 * Returns -ENOMEM if any gap was lost, here or in gap_log_add.
 */
int gap_log_move(struct gap_log *log, struct noise_result *result);
