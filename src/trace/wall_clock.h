/*
 * The time of day of an event. NOISE_CLOCK is neither steered nor set, so it drifts from the wall
 * clock by seconds a day, and misses its steps. Convert a time soon after it was taken.
 */
#pragma once

#include "trace/clock.h"

/* What to add to a time on NOISE_CLOCK, just now, to get nanoseconds since 1970. */
uint64_t wall_clock_offset_ns(void);

static inline uint64_t wall_clock_at(uint64_t noise_clock_ns)
{
	return noise_clock_ns + wall_clock_offset_ns();
}
