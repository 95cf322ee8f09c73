/* The flags of cyclictest, and what follows from them. */
#pragma once

#include "cli/idle_flags.h"
#include "host/host.h"

/* A flag whose value may be left out. */
struct cyclictest_optional {
	bool is_given;
	uint64_t value;
};

/* Start from CYCLICTEST_DEFAULTS. A latency is in the unit that is printed, unless it ends in _ns.
 */
struct cyclictest_options {
	struct cyclictest_optional threads, aligned_ns, second_aligned_ns;
	const char *affinity,
		*main_affinity; /* as typed; "" for a bare -a; NULL without the flag */
	const char *policy_name;
	uint64_t priority, interval_ns, distance_ns, loops, duration_ns, clock;
	uint64_t buckets, break_above, spike_above, spikes, reduction, max_latency_ns;
	const char *histogram_file, *json, *fifo;
	bool is_smp, spreads_priority, has_sum, is_in_ns, marks_trace, locks_memory;
	bool is_quiet, is_verbose, redraws_on_max, is_relative, uses_system, uses_timers;
	bool leaves_idle_states, counts_smis, checks_resolution, debug, explains, is_ignored;
	struct idle_flags idle;

	/* cyclictest_options_complete sets these. */
	int policy;
	struct cpuset cpus;	 /* those that the threads are pinned to; empty if they are not */
	struct cpuset main_cpus; /* for the reader; empty to stay where it is */
};

#define CYCLICTEST_DEFAULTS                                                                      \
	{                                                                                        \
		.interval_ns = 1000 * NS_PER_US, .distance_ns = 500 * NS_PER_US, .spikes = 1024, \
		.reduction = 1, .policy_name = "", .idle.has_request = true                      \
	}

extern const struct cli_flag cyclictest_flags[];

/* Fails if flags conflict. It does not check the files. */
int cyclictest_options_complete(struct cyclictest_options *options, const struct host *host,
				struct error *err);
