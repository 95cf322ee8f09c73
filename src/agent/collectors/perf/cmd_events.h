/* The events that perf is asked for, and its rows turned into counts for each CPU. */
#pragma once

#include "agent/collectors/perf/cmd_process.h"
#include "perf/counting.h"
#include "perf/machine.h"

struct perf_item {
	const char *typed;
	char *spelling;	      /* for perf's command line */
	char label[256];      /* what its rows are named; empty if perf chooses */
	struct events parsed; /* by us, to know its PMUs */
	struct event *event;
	bool is_perf_only;    /* our own parser does not know the name */
	struct error problem; /* why it is left out; empty if it is not */
	size_t first_counter; /* it has one for each CPU number */
};

struct perf_events {
	const struct machine *machine;
	struct perf_item *items;
	size_t count;
	struct perf_counter *counters;
	size_t counter_count;
	bool has_dead_counter; /* in the last reading */
};

/* An event that is there already is not added again. `typed` must last. */
int perf_events_add(struct perf_events *events, const char *typed, struct error *err);
struct perf_item *perf_events_find(const struct perf_events *events, const char *typed);
/* Takes the PMUs of an event that only perf knows from the messages of `perf stat -vv`. */
int perf_events_learn(struct perf_events *events, struct perf_item *item, const char *messages,
		      struct error *err);
/* Makes the counters from the first interval of `rows`, which is changed. */
int perf_events_read(struct perf_events *events, char *rows, const struct perf_window *window,
		     struct error *err);
void perf_events_free(struct perf_events *events);
