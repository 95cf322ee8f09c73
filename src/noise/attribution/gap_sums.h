/* The accumulator behind every count, sum, minimum, maximum and histogram of gaps. */
#pragma once

#include "result/noise.h"

#define GAP_SUMS_FIRST_BOUND_NS 100 /* where the first bucket of a result ends */

/* The caller's choice of histogram buckets. */
struct gap_sums_scale {
	/* Returns the bounds of the bucket that holds `ns`. Buckets must not overlap. */
	struct noise_bucket (*bucket_of)(const void *context, uint64_t ns);
	const void *context;
};

/* The buckets of a result, which are at most 2.5% wide. */
extern const struct gap_sums_scale gap_sums_decimal_scale;

/* Start from `{ 0 }`. */
struct gap_sums {
	uint64_t count, total_ns, min_ns, max_ns;
	struct noise_bucket *buckets; /* ascending; only those that hold a gap, or were reserved */
	size_t bucket_count;
};

/*
 * Counts one gap. `scale` must be the same in every call, and NULL keeps no histogram. Only the
 * first gap of a bucket can fail, with -ENOMEM; the gap is then not counted.
 */
int gap_sums_add(struct gap_sums *sums, const struct gap_sums_scale *scale, uint64_t duration_ns);
/* Adds the empty bucket for a gap of that length, so that counting such a gap cannot fail. */
int gap_sums_reserve(struct gap_sums *sums, const struct gap_sums_scale *scale,
		     uint64_t duration_ns);
/* Adds the gaps of `from`, which has the same scale. Returns 0 or -ENOMEM. */
int gap_sums_merge(struct gap_sums *sums, const struct gap_sums *from,
		   const struct gap_sums_scale *scale);
/* Returns the top of the bucket that holds the gap of that rank, so it is never too low. */
uint64_t gap_sums_percentile(const struct gap_sums *sums, uint64_t per_mille);
/* Leaves the sums empty and ready for use. */
void gap_sums_free(struct gap_sums *sums);
