/* The agent's own counters: for each component, what has become of its messages. */
#pragma once

#include "base/util.h"

/* At every moment, `in` is the sum of `out`, `dropped` and `queued`. */
struct stats_flow {
	uint64_t in, out, dropped, queued;
	uint64_t failed; /* rules, collections and attempts to send */
};

/* Set the first two or three members, and leave the rest zero. */
struct stats {
	const char *kind, *name;					/* "sink", and its key */
	void (*add_queue)(struct stats *stats, struct stats_flow *sum); /* may be NULL */
	struct stats_flow flow;
	uint64_t busy_ns; /* how long a collector's latest sample took */
	struct stats *next;
};

/* All of these may be called from any thread. */
void stats_register(struct stats *stats);
/* Empties the list when a configuration stops, so nothing is carried across a reload. */
void stats_unregister_all(void);
/* Adds `flow` to the counters, and zeroes it. */
void stats_add(struct stats *stats, struct stats_flow *flow);
void stats_set_busy(struct stats *stats, uint64_t ns);
/* Copies all counters into an array that the caller frees. The names are not copied. */
struct stats *stats_read(size_t *count);
