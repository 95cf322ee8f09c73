/* One event on one CPU, and what it counted in the latest interval. */
#pragma once

#include "perf/events.h"

/* One interval of one part of an event, on one CPU. */
struct perf_count {
	const char *absent; /* why there is no value, or NULL; valid until the counting is closed */
	bool is_offline;    /* for the whole interval, so that a sum is complete without it */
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

static inline bool counter_is_uncore(const struct perf_counter *counter)
{
	return counter->part->pmu && counter->part->pmu->is_uncore;
}
