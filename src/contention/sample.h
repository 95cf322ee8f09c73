/*
 * What may slow a CPU without taking it away: stalls, its clock, heat, power, the other thread of
 * its core, and its neighbours in the cache. A source that is missing stops no other.
 */
#pragma once

#include "base/cpuset.h"
#include "result/noise.h"

enum source {
	SOURCE_COUNTERS,
	SOURCE_FREQUENCY,
	SOURCE_THERMAL,
	SOURCE_POWER,
	SOURCE_SIBLING,
	SOURCE_CACHE,
	SOURCES,
};
extern const char *const source_names[SOURCES];

struct surroundings_request {
	const char *root;
	struct cpuset watched, probed;
	/* 0 for one reading at the end, which may interrupt every CPU. Otherwise readings come this
	 * often, and leave the quiet CPUs alone: the kernel's, and these. */
	uint64_t interval_ns;
	struct cpuset quiet;
};

struct surroundings;

int surroundings_open(struct surroundings **out, const struct surroundings_request *request,
		      struct error *err);
/* These three accept NULL. */
void surroundings_begin(struct surroundings *all);
void surroundings_keep_up(struct surroundings *all);
void surroundings_close(struct surroundings *all);
/* Sets each CPU's surroundings, for the time since the last reading or the beginning. */
void surroundings_read(struct surroundings *all, const struct noise_result *result);
/* Why the last reading got nothing from it, or NULL. */
const char *surroundings_missing(const struct surroundings *all, enum source source);
