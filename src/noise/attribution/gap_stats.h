/*
 * Statistics of a CPU's gaps. `struct gap_stats_sums` is the accumulator behind every count, sum,
 * minimum, maximum and histogram of gaps. `struct gap_stats` builds on it to fill a CPU's result,
 * with percentiles, a timeline, the worst gaps and periods. Neither grows with the number of gaps.
 */
#pragma once

#include "noise/attribution/rhythm.h"
#include "noise/attribution/trains.h"

/* The caller's choice of histogram buckets. */
struct gap_stats_scale {
	/* Returns the bounds of the bucket that holds `ns`. Buckets must not overlap. */
	struct noise_bucket (*bucket_of)(const void *context, uint64_t ns);
	const void *context;
};

/* The buckets of a result, which are at most 2.5% wide. */
extern const struct gap_stats_scale gap_stats_decimal_scale;

/* Start from `{ 0 }`. */
struct gap_stats_sums {
	uint64_t count, total_ns, min_ns, max_ns;
	struct noise_bucket *buckets; /* ascending; only those that hold a gap, or were reserved */
	size_t bucket_count;
};

/*
 * Counts one gap. `scale` must be the same in every call, and NULL keeps no histogram. Only the
 * first gap of a bucket can fail, with -ENOMEM; the gap is then not counted.
 */
int gap_stats_sums_add(struct gap_stats_sums *sums, const struct gap_stats_scale *scale,
		       uint64_t duration_ns);
/* Adds the empty bucket for a gap of that length, so that counting such a gap cannot fail. */
int gap_stats_sums_reserve(struct gap_stats_sums *sums, const struct gap_stats_scale *scale,
			   uint64_t duration_ns);
/* Adds the gaps of `from`, which has the same scale. Returns 0 or -ENOMEM. */
int gap_stats_sums_merge(struct gap_stats_sums *sums, const struct gap_stats_sums *from,
			 const struct gap_stats_scale *scale);
/* Returns the top of the bucket that holds the gap of that rank, so it is never too low. */
uint64_t gap_stats_sums_percentile(const struct gap_stats_sums *sums, uint64_t per_mille);
/* Leaves the sums empty and ready for use. */
void gap_stats_sums_free(struct gap_stats_sums *sums);

#define GAP_STATS_STEPS 128

struct gap_stats {
	struct noise_cpu *out; /* its sums, histogram and worst gaps are always up to date */
	int error;	       /* the first, for gap_stats_finish to return */
	struct noise_step steps[GAP_STATS_STEPS];
	struct rhythm rhythm;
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
