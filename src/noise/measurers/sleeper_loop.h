/*
 * The loop of a *sleeper*: a thread that sleeps until a deadline, and reads the clock as it wakes.
 * It keeps its own tally, so that no wake-up is lost if the reader is starved. It also writes each
 * wake-up to a ring, which overwrites.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/util.h"

#define SLEEPER_RING_SLOTS 8192
#define SLEEPER_SMI_COUNT_MSR 0x34
#define SLEEPER_NEVER UINT64_MAX
/* Each power of two has this many of the buckets from which the percentiles come. */
#define SLEEPER_STEPS 32

enum sleeper_method {
	SLEEPER_ABSOLUTE, /* clock_nanosleep until the deadline */
	SLEEPER_RELATIVE, /* clock_nanosleep for the interval */
	SLEEPER_NANOSLEEP,
	SLEEPER_POSIX_TIMER, /* it waits for the timer's signal */
	SLEEPER_INTERVAL_TIMER,
};

/* Start from SLEEPER_SETTINGS. The tally's values are in units, cut to whole ones. */
struct sleeper_settings {
	clockid_t clock;
	enum sleeper_method method;
	uint64_t interval_ns;
	uint64_t offset_ns; /* from the common start, if there is one */
	uint64_t unit_ns;
	uint64_t loops;	  /* 0 for no end */
	bool is_traced;	  /* the ring's deadlines are to be on NOISE_CLOCK */
	uint64_t buckets; /* of the histogram, one for each unit */
	uint64_t spikes;  /* the most that are kept */
	uint64_t spike_above;
	uint64_t break_above; /* a longer wake-up stops all sleepers; 0 for none */
	/* Each is -1, or an open file: ftrace's trace_marker and tracing_on, and the CPU's MSRs. */
	int marker_fd, tracing_on_fd, msr_fd;
};

#define SLEEPER_SETTINGS                                                            \
	((struct sleeper_settings){ CLOCK_MONOTONIC, .unit_ns = 1, .marker_fd = -1, \
				    .tracing_on_fd = -1, .msr_fd = -1 })

/* What all sleepers of one run share. Its times are on their clock, and 0 if they do not apply. */
struct sleeper_common {
	_Atomic uint64_t start_ns, end_ns;
	_Atomic bool must_stop;
	_Atomic pid_t break_pid; /* the first to pass `break_above` */
	_Atomic uint64_t break_value;
	_Atomic uint64_t break_ns; /* as in the rings */
};

struct sleeper_sample {
	_Atomic uint64_t deadline_ns, latency_ns, smis;
};

struct sleeper_spike {
	uint64_t value, at_ns;
};

struct sleeper_shared {
	struct sleeper_settings settings;
	_Atomic uint64_t slack_ns;
	uint64_t first_deadline_ns;
	/*
	 * The deadline that it sleeps for, as in the ring; for a moment after a wake-up, still that
	 * one's. It is SLEEPER_NEVER before the release, and if no wake-up is owed after the end.
	 */
	_Atomic uint64_t due_ns;
	_Atomic bool has_ended;
	_Atomic int error; /* an errno, if that has ended it */

	/* The tally. `count` is stored last, and is also the ring's head. */
	_Atomic uint64_t count, sum, min, max, last, missed, smis;
	_Atomic uint64_t max_ns; /* not cut to whole units */
	uint64_t overflow_count, spike_count;
	uint64_t steps[64 * SLEEPER_STEPS];
	struct sleeper_sample ring[SLEEPER_RING_SLOTS];
	/* The histogram, the cycles of its first overflows, and the spikes. */
	uint64_t lists[];
};

size_t sleeper_shared_size(const struct sleeper_settings *settings);

static inline uint64_t *sleeper_histogram(struct sleeper_shared *shared)
{
	return shared->lists;
}

/* There are as many of these as buckets, at most. */
static inline uint64_t *sleeper_overflow_cycles(struct sleeper_shared *shared)
{
	return shared->lists + shared->settings.buckets;
}

static inline struct sleeper_spike *sleeper_spikes(struct sleeper_shared *shared)
{
	return (struct sleeper_spike *)(shared->lists + 2 * shared->settings.buckets);
}

/* Runs the loop a few times, to take its page faults, and clears the tally. */
void sleeper_warm_up(struct sleeper_shared *shared);
/* Call it just before the release, so that a sleeper that cannot even start is late. */
void sleeper_plan_start(struct sleeper_shared *shared, const struct sleeper_common *common);
void sleeper_loop(struct sleeper_shared *shared, struct sleeper_common *common);

/* For the reader, once the sleeper is gone: counts a wake-up that it never came to. */
void sleeper_tally(struct sleeper_shared *shared, const struct sleeper_sample *sample,
		   uint64_t now_ns);
/* In units. It is at most 1/32 too high, and never too low. */
uint64_t sleeper_percentile(const struct sleeper_shared *shared, uint64_t per_mille);
/* False if the sleeper has gone round the ring and reached that sample's slot again. */
bool sleeper_read(struct sleeper_shared *shared, uint64_t index, struct sleeper_sample *out);
