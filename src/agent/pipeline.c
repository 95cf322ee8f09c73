#include "agent/pipeline.h"

#include "base/duration.h"

#define FOR_EACH_OUTLET(outlet, feed) FOR_EACH(outlet, (feed)->outlets, (feed)->router->sink_count)

static bool tally(struct flow *flow, bool is_kept)
{
	flow->in++;
	++*(is_kept ? &flow->out : &flow->dropped);
	return is_kept;
}

static void emit(struct emitter *emitter, struct message *message)
{
	struct feed *feed = (void *)emitter;
	struct router *router = feed->router;
	struct message copy;

	if (!tally(&feed->own, !feed->processor || processor_apply(feed->processor, message,
								   &feed->own.failed)))
		return;
	if (!pairs_get(&message->tags, router->context.hostname_tag))
		message_set_tag(message, router->context.hostname_tag, router->hostname);
	if (router->uses_tick_time && feed->kind != FEED_OWN)
		message->time_ns = feed->tick_unix_ns;

	/* A dropped message counts in aggregates, so it needs the same names and units as the
	 * others. */
	bool is_aggregated = router->aggregates && feed->kind == FEED_COLLECTED;
	bool is_kept =
		tally(&feed->routed, (is_aggregated ? processor_apply_all : processor_apply)(
					     router->processor, message, &feed->routed.failed));
	if (is_aggregated)
		router_aggregate(router, feed->tick, message, &feed->routed.failed);
	if (!is_kept)
		return;
	FOR_EACH_OUTLET(outlet, feed)
	{
		bool must_copy = outlet->sink->processor && outlet + 1 != outlet_end;

		if (must_copy)
			message_copy(&copy, message);
		outlet_take(outlet, must_copy ? &copy : message);
	}
}

static void flush(struct emitter *emitter)
{
	struct feed *feed = (void *)emitter;

	feed_switch(feed, feed->stats);
	stats_add(&feed->router->stats, &feed->routed);
	FOR_EACH_OUTLET(outlet, feed)
	{
		outlet_flush(outlet);
		outlet->is_admitted = false;
	}
}

static bool admit(struct emitter *emitter, size_t bytes, bool needs_all)
{
	struct feed *feed = (void *)emitter;
	size_t count = 0;

	if (feed->router->uses_tick_time)
		feed->tick_unix_ns = router_latest_tick_ns(feed->router);
	FOR_EACH_OUTLET(outlet, feed)
	count += outlet->is_admitted = queue_has_room(outlet->sink->queue, bytes);
	return needs_all ? count == feed->router->sink_count : count > 0;
}

static bool settle(struct emitter *emitter, uint64_t ns)
{
	struct feed *feed = (void *)emitter;
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + ns;
	bool is_settled = true;

	/* All are hurried before any is waited for. */
	FOR_EACH_OUTLET(outlet, feed)
	queue_settle(outlet->sink->queue, outlet->ticket, 0);
	FOR_EACH_OUTLET(outlet, feed)
	is_settled &= queue_settle(outlet->sink->queue, outlet->ticket, deadline_ns);
	return is_settled;
}

static void reject(struct emitter *emitter, uint64_t count)
{
	struct flow *own = &((struct feed *)emitter)->own;

	own->in += count;
	own->dropped += count;
	own->failed += count;
}

struct feed *feed_new(struct router *router, enum feed_kind kind, struct stats *stats,
		      struct processor *processor)
{
	struct feed *feed = calloc(1, sizeof(*feed) + router->sink_count * sizeof(struct outlet));

	if (!feed)
		return NULL;
	*feed = (struct feed){
		{ emit, flush, admit, settle, reject }, router, kind, stats, processor
	};
	for (size_t i = 0; i < router->sink_count; i++)
		feed->outlets[i].sink = router->sinks[i];
	return feed;
}

void feed_begin_tick(struct feed *feed, uint64_t tick)
{
	feed->tick = tick;
	feed->tick_unix_ns = router_begin_tick(feed->router, tick);
}

void feed_switch(struct feed *feed, struct stats *stats)
{
	if (feed->stats)
		stats_add(feed->stats, &feed->own);
	feed->stats = stats;
}

void feed_free(struct feed *feed)
{
	if (!feed)
		return;
	FOR_EACH_OUTLET(outlet, feed)
	buf_free(&outlet->lines);
	free(feed);
}
