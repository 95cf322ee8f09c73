/*
 * Statistics of a CPU's gaps: percentiles, a timeline, the worst gaps and periods. They do not grow
 * with the number of gaps.
 */
#pragma once

#include "noise/attribution/rhythm.h"
#include "noise/attribution/trains.h"
#include "noise/attribution/wakeup_stats.h"

#define GAP_STATS_STEPS 128

struct gap_stats {
	struct noise_cpu *out; /* its sums, histogram and worst gaps are always up to date */
	int error;	       /* the first, for gap_stats_finish to return */
	struct noise_step steps[GAP_STATS_STEPS];
	struct rhythm rhythm;
	struct wakeup_stats wakeups;
	struct trains *trains; /* NULL until the first gap that may be part of a train */
};

/* `stats` must be zeroed. All times count from the start of the run. */
void gap_stats_init(struct gap_stats *stats, struct noise_cpu *out);
void gap_stats_add_runtime(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns);
/* Copies the chain if the gap is among the worst, and shortens it to NOISE_CHAIN_LIMIT. */
void gap_stats_add_gap(struct gap_stats *stats, const struct noise_gap *gap);
/*
 * Writes the percentiles, the timeline and the periods of a run of that length. The causes must be
 * ranked. Returns 0 or -ENOMEM.
 */
int gap_stats_finish(struct gap_stats *stats, uint64_t duration_ns);
/* Frees what does not belong to `out`. */
void gap_stats_free(struct gap_stats *stats);
