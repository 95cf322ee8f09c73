/* The agent's own counters: for each part, what has become of its messages. */
#pragma once

#include "base/util.h"

/* At every moment, `in` is the sum of `out`, `dropped` and `queued`. */
struct stats_flow {
	uint64_t in, out, dropped, queued;
	uint64_t failed; /* rules, collections and attempts to send */
};

/* Start from its first two or three members. */
struct stats {
	const char *kind, *name;					/* "sink", and its key */
	void (*add_queue)(struct stats *stats, struct stats_flow *sum); /* may be NULL */
	struct stats_flow flow;
	uint64_t busy_ns; /* a collector's latest sample took so long */
	struct stats *next;
};

/* All of these may be called from any thread. */
void stats_register(struct stats *stats);
void stats_unregister_all(void);
/* Zeroes `flow`. */
void stats_add(struct stats *stats, struct stats_flow *flow);
void stats_set_busy(struct stats *stats, uint64_t ns);
/* A malloc'd copy of them all; their names last until they are unregistered. */
struct stats *stats_read(size_t *count);
