/*
 * Finds the causes that take a CPU at regular intervals. A cause's work may be cut into several
 * gaps, so the intervals are those between bursts of gaps. Every interval of the run counts, and
 * none is stored.
 */
#pragma once

#include "result/noise.h"

/* Bursts are told apart by pauses of 20 us, 80 us, and so on up to 21 s. */
#define RHYTHM_SCALES 11

/* The intervals between the bursts of one scale. */
struct rhythm_intervals {
	uint64_t last_start_ns, last_interval_ns;
	uint64_t count;
	uint64_t regular_count;		    /* of those that were about as long as the one before */
	double mean_ns, squared_deviations; /* of the regular ones */
	double cycles, cycles_ns;	    /* from each punctual burst to the next */
	double uncounted_ns;		    /* since the last punctual burst */
};

/* The gaps of one cause, or of all threads with one name. */
struct rhythm_series {
	uint64_t total_ns, last_end_ns;
	pid_t last_host_tid;
	struct rhythm_intervals scales[RHYTHM_SCALES];
};

#define RHYTHM_SERIES_LIMIT 48

/* Start from `{ 0 }`. */
struct rhythm {
	uint64_t keys[RHYTHM_SERIES_LIMIT];
	struct rhythm_series series[RHYTHM_SERIES_LIMIT];
	size_t count;
};

/* Gaps must come in time order. */
void rhythm_add_gap(struct rhythm *rhythm, const struct noise_gap *gap);
/* Sets `period_ns` of each cause that came regularly. */
void rhythm_set_periods(const struct rhythm *rhythm, struct cause_table *causes);
