/* What is to be counted, where, and how much quiet CPUs may be disturbed for it. */
#pragma once

#include "host/topology.h"
#include "perf/group.h"

/* The kernel multiplexes counters with a timer that interrupts their CPU at every jiffy. */
enum perf_multiplexing {
	MULTIPLEX_UNLESS_QUIET,
	MULTIPLEX_ANYWHERE,
	MULTIPLEX_NOWHERE,
};

struct counting_request {
	const struct topology *topology;
	const struct host *host;
	const struct events *events;
	struct cpuset cpus;
	enum group_read_mode mode;
	uint64_t interval_ns;
	const struct cpuset *event_cpus; /* one for each event, in place of `cpus`; may be NULL */
	/*
	 * For a run of days: CPUs may become quiet meanwhile, and a quiet CPU is not interrupted
	 * even for an uncore event.
	 */
	bool is_lasting;
	/* A quiet CPU is interrupted after all when its last count is this old. 0 means never. */
	uint64_t quiet_max_age_ns;
	enum perf_multiplexing multiplexing;
	const char *multiplex_switch; /* the flag or key that allows it, for messages; or NULL */
};
