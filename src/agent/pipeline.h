/*
 * One thread's way through the router to the sinks. A message is processed and encoded on the
 * thread that made it, and only whole batches take a lock.
 */
#pragma once

#include "agent/router.h"

enum feed_kind {
	FEED_COLLECTED,
	FEED_RECEIVED,
	FEED_OWN, /* the router's aggregates */
};

struct feed {
	struct emitter emitter;
	struct router *router;
	enum feed_kind kind;
	struct stats *stats;	     /* of its source; may be NULL */
	struct processor *processor; /* the same */
	uint64_t tick;		     /* collected: the one that its messages are of */
	int64_t tick_unix_ns;
	struct flow own, routed;
	struct outlet outlets[];
};

/* NULL if memory ran out. */
struct feed *feed_new(struct router *router, enum feed_kind kind, struct stats *stats,
		      struct processor *processor);
void feed_begin_tick(struct feed *feed, uint64_t tick);
/* What follows comes from that source. */
void feed_switch(struct feed *feed, struct stats *stats);
void feed_free(struct feed *feed);
