/* Counts events on CPUs, interval by interval. An event or a CPU that fails stops no other. */
#pragma once

#include "host/topology.h"
#include "perf/group.h"

/* One interval of one part of an event, on one CPU. */
struct count {
	const char *absent; /* why there is no value, or NULL; lasts as long as the counting */
	bool is_offline;    /* for the whole interval, so that a sum is complete without it */
	double value;	    /* scaled for multiplexing, and by the event's own scale */
	uint64_t enabled_ns, running_ns;
};

struct counter {
	const struct event *event;
	const struct event_part *part;
	int cpu;
	struct count count; /* of the latest interval */
	char *failure;	    /* why it could not be opened, or NULL */
};

struct counting_request {
	const struct topology *topology;
	const struct host *host;
	const struct events *events;
	struct cpuset cpus;
	enum read_mode mode;
	uint64_t interval_ns;
};

struct counting;

/* Opens, enables and takes a baseline, all of which interrupts the CPUs. `request` must last. */
int counting_open(struct counting **out, const struct counting_request *request, struct error *err);
void counting_close(struct counting *counting);
DEFINE_AUTO(struct counting *, counting_close)

/* Ends an interval. With `may_interrupt`, CPUs that are read by their tick are interrupted too. */
void counting_read(struct counting *counting, bool may_interrupt);
/* Those of one event are next to each other. */
const struct counter *counting_counters(const struct counting *counting, size_t *count);

/* The interval between two readings of a group, for its member `index`. */
struct count count_between(const struct group_totals *before, const struct group_totals *after,
			   size_t index, const struct counter *counter);
