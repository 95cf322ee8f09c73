/* What every message passes on its way to the sinks: the host's tag, the rules and the aggregates.
 */
#pragma once

#include <pthread.h>

#include "agent/layout.h"
#include "agent/processor/aggregates.h"
#include "agent/sinks/sink.h"

struct router {
	struct context context;
	char hostname[256];
	bool uses_tick_time;
	struct processor *processor;
	struct stats stats;
	struct sink **sinks;
	size_t sink_count;
	uint64_t start_ns; /* of the ticks, on the monotonic clock */

	pthread_mutex_t lock; /* for all below */
	uint64_t tick;	      /* the latest that has been asked for */
	int64_t tick_unix_ns;
	struct aggregates *aggregates; /* of that tick; NULL if there are none */
	struct message_emitter *aggregates_out;
};

/* `router` starts zeroed, and must be freed after a failure too. */
int router_configure(struct router *router, const struct layout *layout, struct error *err);
/* The sinks are final. The ticks count from now. */
void router_start(struct router *router, struct message_emitter *aggregates_out);
/* The wall-clock time of a tick, the same for all who ask. A new one ends the interval before. */
int64_t router_begin_tick(struct router *router, uint64_t tick);
/* Of the latest that is due. */
int64_t router_latest_tick_ns(struct router *router);
void router_aggregate(struct router *router, uint64_t tick, const struct message *message,
		      uint64_t *failed);
/* Sends the aggregates of the latest tick, if every collector has finished it. */
void router_end_interval(struct router *router, uint64_t finished_tick);
/* Also the sinks. */
void router_free(struct router *router);
