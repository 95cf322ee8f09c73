/* An event's counts, summed for each object of a level. */
#pragma once

#include "perf/counting.h"

struct series_value {
	bool is_covered; /* the event is counted somewhere in this object */
	bool is_offline; /* all its CPUs are, or are outside the cgroup's cpuset */
	const char *absent;
	double value;
	double per_ns;	      /* the sum of its counters' rates */
	double running;	      /* the least share of the time for which one of its counters ran */
	uint64_t interval_ns; /* the longest time that one of them covers */
	uint64_t shortest_ns;
};

struct series {
	const struct event *event;
	enum topology_level level; /* the one asked for, or the event's scope if that is coarser */
	struct series_value *values; /* one for each object of the level */
	size_t count;
};

int series_init(struct series *series, const struct topology *topology, const struct event *event,
		enum topology_level wanted);
/* A sum that lacks a counter is absent. `counters` are those of all events. */
void series_update(struct series *series, const struct topology *topology,
		   const struct perf_counter *counters, size_t count);
void series_free(struct series *series);
