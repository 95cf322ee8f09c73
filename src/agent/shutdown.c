#include "agent/shutdown.h"

#include "agent/pipeline.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/thread.h"

#define TIMEOUT_NS (3 * NS_PER_S)
/* A receiver may be in a wait of its own, and then has its last requests to answer. */
#define RECEIVER_TIMEOUT_NS (5 * NS_PER_S)

/* A sink of the next setup that has the same name takes over the lines that wait. */
static struct sink *find_successor(const struct setup *next, const struct sink *sink)
{
	struct sink *successor = setup_find_sink(next, sink->node->key);

	if (!successor)
		return NULL;
	if (successor->type->is_remote && sink->type->is_remote)
		return successor;
	/* It may have to finish half a line, so it must write to the same place. */
	return sink->request.resumes && sink_has_same_target(successor, sink) ? successor : NULL;
}

/* A configuration has at most one collector of each type. */
static void hand_over_collectors(const struct setup *setup, const struct setup *next)
{
	FOR_EACH(successor, next->collectors, next->collector_count) {
		const struct collector_type *type = (*successor)->type;

		FOR_EACH(predecessor, setup->collectors, setup->collector_count)
			if (type->inherit && (*predecessor)->type == type)
				type->inherit(*successor, *predecessor);
	}
}

/* False if a line was lost. */
static bool stop_sinks(const struct router *router, const struct setup *next)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
	bool has_lost = false;

	FOR_EACH(sink, router->sinks, router->sink_count) {
		const struct sink *successor = find_successor(next, *sink);

		queue_begin_stop((*sink)->queue, deadline_ns, successor ? successor->queue : NULL);
	}
	FOR_EACH(sink, router->sinks, router->sink_count) {
		const struct sink *successor = find_successor(next, *sink);

		if (!queue_stop((*sink)->queue))
			log_at(SAY_WARNING, "sink %s hangs, and is left behind",
			       (*sink)->node->key);
		if (successor)
			queue_inherit(successor->queue, (*sink)->queue);
		has_lost |= queue_has_lost((*sink)->queue);
	}
	return !has_lost;
}

static void *stop_receiver(void *context)
{
	struct receiver *receiver = context;

	receiver->type->stop(receiver);
	return NULL;
}

/* A receiver's stop waits for its thread, so each is called on a thread that we can leave behind.
 */
static void stop_receivers(struct setup *setup)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + RECEIVER_TIMEOUT_NS;
	size_t count = setup->receiver_count;
	struct error why;

	setup->stoppers = count ? calloc(count, sizeof(*setup->stoppers)) : NULL;
	for (size_t i = 0; i < count; i++)
		if (!setup->stoppers || thread_start(&setup->stoppers[i], "stop", stop_receiver,
						     setup->receivers[i], &why) < 0)
			stop_receiver(setup->receivers[i]);
	for (size_t i = 0; setup->stoppers && i < count; i++)
		if (!thread_join(&setup->stoppers[i], deadline_ns))
			log_at(SAY_WARNING, "receiver %s hangs, and is left behind",
			       setup->receivers[i]->node->key);
}

/* True if none is left. */
static bool free_ended_receivers(struct setup *setup)
{
	bool have_ended = true;

	for (size_t i = 0; i < setup->receiver_count; i++) {
		if (!setup->receivers[i])
			continue;
		if (setup->stoppers && !thread_join(&setup->stoppers[i], 0)) {
			have_ended = false;
			continue;
		}

		struct pipeline *pipeline = (struct pipeline *)setup->receivers[i]->out;
		receiver_free(MOVE(setup->receivers[i]));
		pipeline_free(pipeline);
	}
	return have_ended;
}

/* True if no part is left. Collectors and receivers use the sinks, so those go last. */
static bool free_ended_parts(struct setup *setup)
{
	bool have_ended = free_ended_receivers(setup);

	if (setup->hanging_schedule && schedule_is_done(setup->hanging_schedule) &&
	    schedule_stop(setup->hanging_schedule, clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS))
		setup->hanging_schedule = NULL;
	if (setup->hanging_schedule)
		return false;
	FOR_EACH(collector, setup->collectors, setup->collector_count)
		collector_free(MOVE(*collector));
	if (!have_ended)
		return false;
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count) {
		if (*sink && queue_has_ended((*sink)->queue))
			sink_free(MOVE(*sink));
		have_ended &= !*sink;
	}
	return have_ended;
}

/* The setups that have a part that hangs. */
static struct setup *retired;

bool retire_setup(struct setup *setup, struct schedule *schedule, const struct setup *next)
{
	if (next)
		hand_over_collectors(setup, next);
	if (schedule && !schedule_stop(schedule, clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS))
		setup->hanging_schedule = schedule;
	stop_receivers(setup);

	bool has_kept_all = stop_sinks(&setup->router, next);
	stats_unregister_all();
	if (free_ended_parts(setup)) {
		setup_free(setup);
		return has_kept_all;
	}
	/* The ports must be free for the next. */
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count)
		if (*sink && (*sink)->type->stop)
			(*sink)->type->stop(*sink);
	setup->next_retired = retired;
	retired = setup;
	return has_kept_all;
}

void retire_sweep(void)
{
	for (struct setup **link = &retired; *link;) {
		struct setup *setup = *link;

		if (free_ended_parts(setup)) {
			*link = setup->next_retired;
			setup_free(setup);
		} else {
			link = &setup->next_retired;
		}
	}
}
