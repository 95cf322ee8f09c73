/* One event on one CPU, and what it counted in the latest interval. */
#pragma once

#include "perf/group.h"

/* One interval of one part of an event, on one CPU. */
struct perf_count {
	const char *absent; /* why there is no value, or NULL; valid until the counting is closed */
	bool is_offline;    /* for the whole interval, so that a sum is complete without it */
	bool is_outside;    /* of the cgroup's cpuset, so it is 0 and no part of a mean */
	bool is_spared;	    /* it is absent only because its CPU was not interrupted */
	double value;	    /* scaled for multiplexing, and by the event's own scale */
	uint64_t enabled_ns, running_ns;
};

struct perf_counter {
	const struct event *event;
	const struct event_part *part;
	int cpu;
	struct perf_count count; /* of the latest interval */
	char *failure;		 /* why it could not be opened, or NULL */
	bool may_open_later;	 /* the failure may pass, so opening is retried */
	bool is_crowded_out;	 /* it is not open, because it would be multiplexed */
};

extern const char counter_never_ran[];

static inline bool counter_is_uncore(const struct perf_counter *counter)
{
	return counter->part->pmu && counter->part->pmu->is_uncore;
}

/* Computes the count of member `index` between two readings of its group. */
struct perf_count count_between(const struct group_totals *before, const struct group_totals *after,
				size_t index, const struct perf_counter *counter);
