/*
 * One thread's way through the router to the sinks. A message is processed and encoded on the
 * thread that made it, and only whole batches take a lock.
 */
#pragma once

#include "agent/router.h"

enum pipeline_kind {
	PIPELINE_COLLECTED,
	PIPELINE_RECEIVED,
	PIPELINE_OWN, /* the router's aggregates */
};

struct pipeline {
	struct message_emitter emitter;
	struct router *router;
	enum pipeline_kind kind;
	struct stats *stats;	     /* of its source; may be NULL */
	struct processor *processor; /* the same */
	uint64_t tick;		     /* collected: the one that its messages are of */
	int64_t tick_unix_ns;
	struct stats_flow own, routed;
	struct sink_buffer sink_buffers[];
};

/* NULL if memory ran out. */
struct pipeline *pipeline_new(struct router *router, enum pipeline_kind kind, struct stats *stats,
			      struct processor *processor);
void pipeline_begin_tick(struct pipeline *pipeline, uint64_t tick);
/* What follows comes from that source. */
void pipeline_set_source(struct pipeline *pipeline, struct stats *stats);
void pipeline_free(struct pipeline *pipeline);
