/* A CPU's gaps in fixed memory: their sums, their histogram, their course in time, the worst. */
#pragma once

#include "result/noise.h"

/* Decimal buckets, each at most 2.5% wide, with edges at every 1, 2 and 5 from 100 ns up. */
#define GAP_STATS_BUCKETS_PER_DECADE 160
#define GAP_STATS_BUCKETS (1 + 17 * GAP_STATS_BUCKETS_PER_DECADE)
#define GAP_STATS_STEPS 128

struct gap_stats {
	struct noise_cpu *out; /* its sums and worst gaps are always up to date */
	bool failed;
	uint64_t buckets[GAP_STATS_BUCKETS];
	struct noise_step steps[GAP_STATS_STEPS];
};

/* Times count from the start of the run. `tally` must be zeroed. */
void gap_stats_init(struct gap_stats *stats, struct noise_cpu *out);
void gap_stats_add_runtime(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns);
/* Copies the chain if the gap is among the worst, and shortens it to NOISE_CHAIN_LIMIT. */
void gap_stats_add_gap(struct gap_stats *stats, const struct noise_gap *gap);
/* Writes the percentiles, the histogram and the timeline of a run of that length. */
int gap_stats_finish(struct gap_stats *stats, uint64_t duration_ns);
