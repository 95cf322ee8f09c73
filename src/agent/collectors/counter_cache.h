/* The values of counters in the previous round, for their changes and rates. Start from `{ 0 }`. */
#pragma once

#include "base/util.h"

#define MISSING UINT64_MAX
#define COUNTER_DELTA_LIMIT 256

struct counter_cache {
	struct counter_cache_row *rows;
	uint64_t round;
};

/* How a device's counters have changed. The arrays have an entry for each counter. */
struct counter_delta {
	double seconds; /* since the previous values; 0 if they are from this same reading */
	bool went_back; /* any of the counters did */
	/* MISSING where there is no earlier value. */
	uint64_t earlier[COUNTER_DELTA_LIMIT];
	/* MISSING there too, and where the counter went back. */
	uint64_t changes[COUNTER_DELTA_LIMIT];
};

/*
 * Stores a device's counters as read at `read_ns`, and returns their changes in `out`. `count` must
 * be the same in each call for a device.
 */
void counter_cache_delta(struct counter_cache *cache, const char *device, const uint64_t *values,
			 size_t count, uint64_t read_ns, struct counter_delta *out);
/*
 * The same, for counters that are reset together. All changes are MISSING if one counter went back
 * or jumped, or if all have returned at once to their values from before a drop.
 */
void counter_cache_delta_together(struct counter_cache *cache, const char *device,
				  const uint64_t *values, size_t count, uint64_t read_ns,
				  struct counter_delta *out);
/*
 * Computes the change of a 32-bit counter that has wrapped to `value`. False if it would have had
 * to grow by more than `most_per_second`, which means that it was reset.
 */
bool counter_delta_unwrap(struct counter_delta *delta, size_t index, uint64_t value,
			  double most_per_second);
/* Makes every change MISSING. */
void counter_delta_discard(struct counter_delta *delta, size_t count);
/* Forgets the devices that were not stored since the last call. */
void counter_cache_end_round(struct counter_cache *cache);
void counter_cache_free(struct counter_cache *cache);
