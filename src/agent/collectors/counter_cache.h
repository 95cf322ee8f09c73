/* What counters stood at in the round before, for their changes and rates. Start from `{ 0 }`. */
#pragma once

#include "base/util.h"

#define MISSING UINT64_MAX
#define COUNTER_DELTA_LIMIT 256

struct counter_cache {
	struct counter_cache_row *rows;
	uint64_t round;
};

/* The arrays are filled for as many counters as were noted. */
struct counter_delta {
	double seconds; /* 0 if the device has been noted for this reading already */
	bool went_back; /* any of the counters did */
	uint64_t earlier[COUNTER_DELTA_LIMIT]; /* MISSING where there is no earlier value */
	uint64_t changes[COUNTER_DELTA_LIMIT]; /* MISSING there too, and where the counter went back
						*/
};

/* Notes a device's counters, as they were at `read_ns`. `count` is the same each time. */
void counter_cache_delta(struct counter_cache *cache, const char *device, const uint64_t *values,
			 size_t count, uint64_t read_ns, struct counter_delta *out);
/*
 * The same, for counters that are reset together. None has a change if one went back or jumped,
 * or if all have returned at once to where they were before they went back.
 */
void counter_cache_delta_together(struct counter_cache *cache, const char *device,
				  const uint64_t *values, size_t count, uint64_t read_ns,
				  struct counter_delta *out);
/*
 * Gives a counter of 32 bits that went back to `value` its change across the wrap. False if it
 * would have had to grow by more than `most_per_second`, so that it must have been reset.
 */
bool counter_delta_unwrap(struct counter_delta *delta, size_t index, uint64_t value,
			  double most_per_second);
/* Makes every change MISSING. */
void counter_delta_discard(struct counter_delta *delta, size_t count);
/* Forgets the devices that were not noted since the last call. */
void counter_cache_end_round(struct counter_cache *cache);
void counter_cache_free(struct counter_cache *cache);
