/* How often a CPU was throttled for heat or power. Only Intel's CPUs count that, in sysfs. */
#pragma once

#include "base/util.h"

enum throttle_counter {
	THROTTLE_THERMAL_EVENTS,
	THROTTLE_THERMAL_NS, /* the kernel adds an event's time when it ends */
	THROTTLE_POWER_EVENTS,
	THROTTLE_COUNTERS
};

/* The last reading of a CPU, for its core and for its package. Start from `{ 0 }`. */
struct throttle_counts {
	int64_t values[THROTTLE_COUNTERS][2];
	bool is_known[THROTTLE_COUNTERS][2];
	bool has_any;
};

/* A rise is -1 if it is not known. */
struct throttle_rises {
	int64_t of[THROTTLE_COUNTERS];
};
#define THROTTLE_NO_RISES          \
	{                          \
		{                  \
			-1, -1, -1 \
		}                  \
	}

/* Updates `counts`, and returns by how much they rose. This does not interrupt the CPU. */
struct throttle_rises throttle_read(const char *root, int cpu, struct throttle_counts *counts);
