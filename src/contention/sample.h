/*
 * What may slow a CPU without taking it away: stalls, its clock, heat, power, the other thread of
 * its core, and its neighbours in the cache. A source that is missing stops no other.
 */
#pragma once

#include "base/cpuset.h"
#include "result/noise.h"

enum contention_source {
	CONTENTION_COUNTERS,
	CONTENTION_FREQUENCY,
	CONTENTION_THERMAL,
	CONTENTION_POWER,
	CONTENTION_SIBLING,
	CONTENTION_CACHE,
	CONTENTION_SOURCES,
};
extern const char *const contention_source_names[CONTENTION_SOURCES];

struct contention_request {
	const char *root;
	struct cpuset watched, probed;
	/* 0 for one reading at the end, which may interrupt every CPU. Otherwise readings come this
	 * often, and leave the quiet CPUs alone: the kernel's, and these. */
	uint64_t interval_ns;
	struct cpuset quiet;
};

struct contention;

int contention_open(struct contention **out, const struct contention_request *request,
		    struct error *err);
/* These three accept NULL. */
void contention_begin(struct contention *contention);
void contention_keep_up(struct contention *contention);
void contention_close(struct contention *contention);
/* Sets each CPU's surroundings, for the time since the last reading or the beginning. */
void contention_read(struct contention *contention, const struct noise_result *result);
/* Why the last reading got nothing from it, or NULL. */
const char *contention_missing(const struct contention *contention, enum contention_source source);
