/* Measures the offset from NOISE_CLOCK to the wall clock. */

#include "trace/wall_clock.h"

#define TRIES 3

uint64_t wall_clock_offset_ns(void)
{
	uint64_t best_width_ns = UINT64_MAX, offset_ns = 0;

	/* We may be preempted between two reads, so the narrowest of a few tries counts. */
	for (int i = 0; i < TRIES; i++) {
		uint64_t before_ns = clock_ns(NOISE_CLOCK);
		uint64_t wall_ns = clock_ns(CLOCK_REALTIME);
		uint64_t width_ns = clock_ns(NOISE_CLOCK) - before_ns;

		if (width_ns < best_width_ns) {
			best_width_ns = width_ns;
			offset_ns = wall_ns - (before_ns + width_ns / 2);
		}
	}
	return offset_ns;
}
