/*
 * The router is what all pipelines share on the way to the sinks: the host tag, the rules, the time
 * of each tick, and the interval aggregates. It owns the sinks.
 */
#pragma once

#include <pthread.h>

#include "agent/layout.h"
#include "agent/processor/aggregates.h"
#include "agent/sinks/sink.h"

/* Other objects point into it, so it must not move. */
struct router {
	struct context context;
	char hostname[256];
	bool uses_tick_time; /* messages get the time of their tick */
	struct processor *processor;
	struct stats stats;
	struct sink **sinks;
	size_t sink_count;
	_Atomic uint64_t start_ns; /* of tick 0, on the monotonic clock; see router_align */

	pthread_mutex_t lock; /* for all below */
	uint64_t tick;	      /* the latest that has begun */
	int64_t tick_unix_ns;
	struct aggregates *aggregates; /* of that tick; NULL if none is configured */
	struct message_emitter *aggregates_out;
};

/* Reads the router's section. A failure leaves `router` zeroed. */
int router_configure(struct router *router, const struct layout *layout, struct error *err);
/* Ticks count from this call, or from the last aligned time before it. The aggregates of each
 * interval go to `aggregates_out`. */
void router_start(struct router *router, struct message_emitter *aggregates_out);
/*
 * If ticks are aligned, moves them to the nearest multiples of the interval on the wall clock,
 * which may have been stepped.
 */
void router_align(struct router *router);
/*
 * Returns the wall-clock time of a tick, which is the same for every thread. The first call for a
 * new tick sends the aggregates of the interval before.
 */
int64_t router_begin_tick(struct router *router, uint64_t tick);
/* The same, for the latest tick that is due. */
int64_t router_latest_tick_ns(struct router *router);
/* Adds a message to the aggregates, unless its tick's interval has already ended. */
void router_aggregate(struct router *router, uint64_t tick, const struct message *message,
		      uint64_t *failure_count);
/* Sends the aggregates of the latest tick, if every collector has finished that tick. */
void router_end_interval(struct router *router, uint64_t finished_tick);
/* Also frees the sinks, and leaves `router` zeroed. */
void router_free(struct router *router);
