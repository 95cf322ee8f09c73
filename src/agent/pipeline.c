/* The emitter behind every collector and receiver. `emit` is the agent's hot path. */

#include "agent/pipeline.h"

#include "base/duration.h"

static bool count_message(struct stats_flow *flow, bool is_kept)
{
	flow->in++;
	++*(is_kept ? &flow->out : &flow->dropped);
	return is_kept;
}

static void emit(struct message_emitter *emitter, struct message *message)
{
	struct pipeline *pipeline = (void *)emitter;
	struct router *router = pipeline->router;
	struct message copy;

	if (!count_message(&pipeline->own,
			   !pipeline->processor || processor_apply(pipeline->processor, message,
								   &pipeline->own.failed)))
		return;
	if (!pairs_get(&message->tags, router->context.hostname_tag))
		message_set_tag(message, router->context.hostname_tag, router->hostname);
	if (router->uses_tick_time && pipeline->kind != PIPELINE_AGGREGATED)
		message->time_ns = pipeline->tick_unix_ns;

	/* A dropped message counts in aggregates, so it must be renamed and scaled too. */
	bool is_aggregated = router->aggregates && pipeline->kind == PIPELINE_COLLECTED;
	bool is_kept = count_message(&pipeline->routed,
				     (is_aggregated ? processor_apply_all : processor_apply)(
					     router->processor, message, &pipeline->routed.failed));
	if (is_aggregated)
		router_aggregate(router, pipeline->tick, message, &pipeline->routed.failed);
	if (!is_kept)
		return;
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count) {
		bool must_copy = buffer->sink->processor && buffer + 1 != buffer_end;

		if (must_copy)
			message_copy(&copy, message);
		sink_buffer_take(buffer, must_copy ? &copy : message);
	}
}

static void flush(struct message_emitter *emitter)
{
	struct pipeline *pipeline = (void *)emitter;

	pipeline_set_source(pipeline, pipeline->stats);
	stats_add(&pipeline->router->stats, &pipeline->routed);
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count) {
		sink_buffer_flush(buffer);
		buffer->is_admitted = false;
	}
}

static bool admit(struct message_emitter *emitter, size_t bytes, bool needs_all)
{
	struct pipeline *pipeline = (void *)emitter;
	size_t count = 0;

	if (pipeline->router->uses_tick_time)
		pipeline->tick_unix_ns = router_latest_tick_ns(pipeline->router);
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count)
		count += buffer->is_admitted = queue_has_room(buffer->sink->queue, bytes);
	return needs_all ? count == pipeline->router->sink_count : count > 0;
}

static bool settle(struct message_emitter *emitter, uint64_t ns)
{
	struct pipeline *pipeline = (void *)emitter;
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + ns;
	bool is_settled = true;

	/* Every sink is asked to flush before the first is waited for. */
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count)
		queue_settle(buffer->sink->queue, buffer->ticket, 0);
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count)
		is_settled &= queue_settle(buffer->sink->queue, buffer->ticket, deadline_ns);
	return is_settled;
}

static void reject(struct message_emitter *emitter, uint64_t count)
{
	struct stats_flow *own = &((struct pipeline *)emitter)->own;

	own->in += count;
	own->dropped += count;
	own->failed += count;
}

struct pipeline *pipeline_new(struct router *router, enum pipeline_kind kind, struct stats *stats,
			      struct processor *processor)
{
	struct pipeline *pipeline =
		calloc(1, sizeof(*pipeline) + router->sink_count * sizeof(struct sink_buffer));

	if (!pipeline)
		return NULL;
	*pipeline = (struct pipeline){
		{ emit, flush, admit, settle, reject }, router, kind, stats, processor
	};
	for (size_t i = 0; i < router->sink_count; i++)
		pipeline->sink_buffers[i].sink = router->sinks[i];
	return pipeline;
}

void pipeline_begin_tick(struct pipeline *pipeline, uint64_t tick)
{
	pipeline->tick = tick;
	pipeline->tick_unix_ns = router_begin_tick(pipeline->router, tick);
}

void pipeline_set_source(struct pipeline *pipeline, struct stats *stats)
{
	if (pipeline->stats)
		stats_add(pipeline->stats, &pipeline->own);
	pipeline->stats = stats;
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	FOR_EACH(buffer, pipeline->sink_buffers, pipeline->router->sink_count)
		buf_free(&buffer->lines);
	free(pipeline);
}
