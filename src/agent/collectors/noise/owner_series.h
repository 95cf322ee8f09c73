/*
 * A bounded set of cumulative series of lost time, by victim or by victim and culprit. The largest
 * have their own, and one series takes the rest, so each interval's rises add up to its lost time.
 */
#pragma once

#include "run/observers/owner_times.h"

/* A series that has not risen for this long ends, as its job has probably gone. */
#define OWNER_SERIES_IDLE_NS (900 * NS_PER_S)

struct owner_series_row {
	struct owner_times_pair pair; /* its culprit is empty in a set by victim */
	uint64_t total_ns;
	uint64_t recent_ns; /* the time of the last few intervals, which decides who stays */
	uint64_t risen_ns;  /* when it last rose */
};

/* Start from `{ is_by_culprit }`. The caller frees `rows`. */
struct owner_series {
	bool is_by_culprit;
	struct owner_series_row *rows;
	size_t count;
};

/* Adds one interval. At most `limit` rows are left, which is not 0. Returns 0 or -ENOMEM. */
int owner_series_update(struct owner_series *series, const struct owner_times *times, size_t limit,
			uint64_t now_ns);
