/*
 * Converts the records' times to NOISE_CLOCK. BPF programs can read only CLOCK_MONOTONIC, whose
 * rate NTP changes at any moment, by up to a tenth. So both clocks are read at each drain, and the
 * times since the drain before are interpolated.
 */
#pragma once

#include "base/util.h"

/* One moment on the host's CLOCK_MONOTONIC and on our NOISE_CLOCK. */
struct timebase_anchor {
	uint64_t monotonic_ns, noise_ns;
};

struct timebase {
	int64_t namespace_offset_ns;
	struct timebase_anchor latest;
	double drift; /* what NOISE_CLOCK has gained in each nanosecond up to `latest` */
};

void timebase_init(struct timebase *timebase);
/* Reads both clocks. Pass the anchor to timebase_update. */
struct timebase_anchor timebase_sample(const struct timebase *timebase);
void timebase_update(struct timebase *timebase, struct timebase_anchor anchor);
uint64_t timebase_noise_ns(const struct timebase *timebase, uint64_t monotonic_ns);
