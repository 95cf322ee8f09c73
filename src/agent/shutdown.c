/* Stops the components of a setup in order: collectors, receivers, and then sinks. */

#include "agent/shutdown.h"

#include "base/duration.h"
#include "base/log.h"
#include "base/thread.h"

#define TIMEOUT_NS (3 * NS_PER_S)
/* A receiver may first have to end a wait of its own, and then answer its last requests. */
#define RECEIVER_TIMEOUT_NS (5 * NS_PER_S)

/* A sink of the next setup that has the same name takes over the unsent lines. */
static struct sink *find_successor(const struct setup *next, const struct sink *sink)
{
	struct sink *successor = next ? setup_find_sink(next, sink->node->key) : NULL;

	if (!successor)
		return NULL;
	if (successor->type->is_remote && sink->type->is_remote)
		return successor;
	/* The successor may have to finish half a line, so it must write to the same place. */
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

/* Returns false if a line was lost. */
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
			log_at(LOG_LEVEL_WARNING, "sink %s hangs, and is left behind",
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

/* Stopping a receiver may block, so each is stopped on a thread that can be abandoned. */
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
	if (!setup->stoppers)
		return;
	for (size_t i = 0; i < count; i++)
		if (!thread_join(&setup->stoppers[i], deadline_ns))
			log_at(LOG_LEVEL_WARNING, "receiver %s hangs, and is left behind",
			       setup->receivers[i]->node->key);
}

/* Returns true if no receiver is left. */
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
		setup_free_receiver(MOVE(setup->receivers[i]));
	}
	return have_ended;
}

/* Returns true if no component is left. The sinks go last, as the others use them. */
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

bool shutdown_setup(struct shutdown *shutdown, struct setup *setup, struct schedule *schedule,
		    const struct setup *next)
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
	/* The next setup may need the ports. */
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count)
		if (*sink && (*sink)->type->stop)
			(*sink)->type->stop(*sink);
	setup->next_hanging = shutdown->hanging;
	shutdown->hanging = setup;
	return has_kept_all;
}

void shutdown_reap(struct shutdown *shutdown)
{
	for (struct setup **link = &shutdown->hanging; *link;) {
		struct setup *setup = *link;

		if (free_ended_parts(setup)) {
			*link = setup->next_hanging;
			setup_free(setup);
		} else {
			link = &setup->next_hanging;
		}
	}
}
