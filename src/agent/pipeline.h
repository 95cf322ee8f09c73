/*
 * A pipeline takes one thread's messages through the rules and the router to the sinks' queues. A
 * message is processed and encoded on the thread that made it, and only whole batches take a lock.
 */
#pragma once

#include "agent/router.h"

enum pipeline_kind {
	PIPELINE_COLLECTED,
	PIPELINE_RECEIVED,
	PIPELINE_AGGREGATED,
};

struct pipeline {
	struct message_emitter emitter;
	struct router *router;
	enum pipeline_kind kind;
	struct stats *stats;	     /* of its source; may be NULL */
	struct processor *processor; /* its source's rules; may be NULL */
	uint64_t tick;		     /* that the collected messages belong to */
	int64_t tick_unix_ns;
	struct stats_flow own, routed; /* not yet added to the source's and the router's stats */
	struct sink_buffer sink_buffers[];
};

/* The router's sinks must be final. Returns NULL if memory ran out. */
struct pipeline *pipeline_new(struct router *router, enum pipeline_kind kind, struct stats *stats,
			      struct processor *processor);
void pipeline_begin_tick(struct pipeline *pipeline, uint64_t tick);
/* Counts the following messages in `stats`. The quick collectors share one pipeline. */
void pipeline_set_source(struct pipeline *pipeline, struct stats *stats);
void pipeline_free(struct pipeline *pipeline);
