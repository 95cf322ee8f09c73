/* A line through the last two anchors. */

#include "trace/bpf/timebase.h"

#include "trace/clock.h"

/* Over a shorter time, the error of an anchor would outweigh the drift. */
#define SHORTEST_BASELINE_NS (200 * NS_PER_US)

void timebase_init(struct timebase *timebase)
{
	*timebase = (struct timebase){ .namespace_offset_ns = trace_clock_namespace_offset_ns() };
	timebase->latest = timebase_sample(timebase);
}

struct timebase_anchor timebase_sample(const struct timebase *timebase)
{
	struct timebase_anchor best = { 0 };
	uint64_t best_width = UINT64_MAX;

	/* The narrowest of a few tries is the one without an interrupt in it. */
	for (int i = 0; i < 4; i++) {
		uint64_t before = clock_ns(CLOCK_MONOTONIC), noise_ns = clock_ns(NOISE_CLOCK),
			 width = clock_ns(CLOCK_MONOTONIC) - before;

		if (width < best_width) {
			best_width = width;
			best.monotonic_ns = before + width / 2 - timebase->namespace_offset_ns;
			best.noise_ns = noise_ns;
		}
	}
	return best;
}

void timebase_update(struct timebase *timebase, struct timebase_anchor anchor)
{
	int64_t monotonic_ns = anchor.monotonic_ns - timebase->latest.monotonic_ns;
	int64_t noise_ns = anchor.noise_ns - timebase->latest.noise_ns;

	if (monotonic_ns < (int64_t)SHORTEST_BASELINE_NS)
		return;
	timebase->drift = (double)(noise_ns - monotonic_ns) / (double)monotonic_ns;
	timebase->latest = anchor;
}

uint64_t timebase_noise_ns(const struct timebase *timebase, uint64_t monotonic_ns)
{
	int64_t since_ns = monotonic_ns - timebase->latest.monotonic_ns;

	return timebase->latest.noise_ns + since_ns + (int64_t)((double)since_ns * timebase->drift);
}
