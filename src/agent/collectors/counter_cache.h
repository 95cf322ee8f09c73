/* What counters stood at in the round before, for their changes and rates. Start from `{ 0 }`. */
#pragma once

#include "base/util.h"

#define MISSING UINT64_MAX
#define STEP_LIMIT 256

struct past {
	struct past_row *rows;
	uint64_t round;
};

/* The arrays are filled for as many counters as were noted. */
struct step {
	double seconds;		      /* 0 if the device has been noted for this reading already */
	bool went_back;		      /* any of the counters did */
	uint64_t earlier[STEP_LIMIT]; /* MISSING where there is no earlier value */
	uint64_t changes[STEP_LIMIT]; /* MISSING there too, and where the counter went back */
};

/* Notes a device's counters, as they were at `read_ns`. `count` is the same each time. */
void past_step(struct past *past, const char *device, const uint64_t *values, size_t count,
	       uint64_t read_ns, struct step *out);
/*
 * The same, for counters that are reset together. None has a change if one went back or jumped,
 * or if all have returned at once to where they were before they went back.
 */
void past_step_together(struct past *past, const char *device, const uint64_t *values, size_t count,
			uint64_t read_ns, struct step *out);
/*
 * Gives a counter of 32 bits that went back to `value` its change across the wrap. False if it
 * would have had to grow by more than `most_per_second`, so that it must have been reset.
 */
bool step_unwrap(struct step *step, size_t index, uint64_t value, double most_per_second);
/* Makes every change MISSING. */
void step_discard(struct step *step, size_t count);
/* Forgets the devices that were not noted since the last call. */
void past_end_round(struct past *past);
void past_free(struct past *past);
