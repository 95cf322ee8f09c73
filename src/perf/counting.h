/* Counts events on CPUs, interval by interval. An event or a CPU that fails stops no other. */
#pragma once

#include "host/topology.h"
#include "perf/group.h"

/* One interval of one part of an event, on one CPU. */
struct perf_count {
	const char *absent; /* why there is no value, or NULL; lasts as long as the counting */
	bool is_offline;    /* for the whole interval, so that a sum is complete without it */
	bool is_spared;	    /* an interrupt would have given a value */
	double value;	    /* scaled for multiplexing, and by the event's own scale */
	uint64_t enabled_ns, running_ns;
};

struct perf_counter {
	const struct event *event;
	const struct event_part *part;
	int cpu;
	struct perf_count count; /* of the latest interval */
	char *failure;		 /* why it could not be opened, or NULL */
	bool may_open_later;
	bool is_crowded_out; /* it is not open, as it would be multiplexed */
};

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
	/* It runs for long: CPUs may become quiet, and those are not interrupted for uncore events
	 * either. */
	bool is_lasting;
	uint64_t quiet_max_age_ns; /* but it is when its last count is this old; 0 is never */
	enum perf_multiplexing multiplexing;
	const char *multiplex_switch; /* how the user allows it, for the reason; may be NULL */
};

struct perf_counting;

/* Opens, enables and takes a baseline, all of which interrupts the CPUs. `request` must last. */
int counting_open(struct perf_counting **out, const struct counting_request *request,
		  struct error *err);
void counting_close(struct perf_counting *counting);
DEFINE_AUTO(struct perf_counting *, counting_close)

/*
 * Ends an interval. With `may_interrupt`, CPUs that are read by their tick are interrupted too. So
 * is one that has become quiet in the request's host, or ceased to be, to change how it is read.
 */
void counting_read(struct perf_counting *counting, bool may_interrupt);
/* Those of one event are next to each other. */
const struct perf_counter *counting_counters(const struct perf_counting *counting, size_t *count);

/* The quiet CPUs that stand for an uncore PMU. Only an interrupt can read those. */
struct cpuset counting_quiet_uncore(const struct perf_counting *counting);

/* The interval between two readings of a group, for its member `index`. */
struct perf_count count_between(const struct group_totals *before, const struct group_totals *after,
				size_t index, const struct perf_counter *counter);
