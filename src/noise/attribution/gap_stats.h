/* A CPU's gaps in fixed memory: their sums, their histogram, their course in time, the worst. */
#pragma once

#include "result/noise.h"

/* Decimal buckets, each at most 2.5% wide, with edges at every 1, 2 and 5 from 100 ns up. */
#define TALLY_BUCKETS_PER_DECADE 160
#define TALLY_BUCKETS (1 + 17 * TALLY_BUCKETS_PER_DECADE)
#define TALLY_STEPS 128

struct tally {
	struct noise_cpu *out; /* its sums and worst gaps are always up to date */
	bool failed;
	uint64_t buckets[TALLY_BUCKETS];
	struct noise_step steps[TALLY_STEPS];
};

/* Times count from the start of the run. `tally` must be zeroed. */
void tally_init(struct tally *tally, struct noise_cpu *out);
void tally_add_runtime(struct tally *tally, uint64_t at_ns, uint64_t duration_ns);
/* Copies the chain if the gap is among the worst, and shortens it to NOISE_CHAIN_LIMIT. */
void tally_add_gap(struct tally *tally, const struct noise_gap *gap);
/* Writes the percentiles, the histogram and the timeline of a run of that length. */
int tally_finish(struct tally *tally, uint64_t duration_ns);
