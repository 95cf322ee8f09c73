/* Keeps each origin until the work that it asked for arrives. */

#include "noise/attribution/origins.h"

#include "base/duration.h"

#define ORIGIN_LIFETIME_NS (50 * NS_PER_MS)
/*
 * A dependency of the tick is reported again every 100 ms while it lasts. Nothing reports its end
 * if timers then keep the tick running.
 */
#define DEPENDENCY_LIFETIME_NS (150 * NS_PER_MS)

static bool is_fresh(const struct origins_pending *pending, uint64_t now_ns)
{
	return pending->time_ns && now_ns - pending->time_ns < ORIGIN_LIFETIME_NS;
}

static struct accounting_origin origin_named(const char *name, uint32_t stack)
{
	struct accounting_origin origin = { .stack = stack };

	STR_COPY(origin.name, name);
	return origin;
}

static struct accounting_origin actor_of(const struct trace_event *event,
					 const struct accounting_span *handler)
{
	return origin_named(event->is_local && handler ? handler->id.name : event->cause.name,
			    event->stack);
}

void origins_pending_note(struct origins_pending *pending, const struct trace_event *event,
			  const struct accounting_span *handler, uint64_t now_ns)
{
	*pending = (struct origins_pending){ actor_of(event, handler), now_ns };
}

/* Returns the origin and forgets it. It is empty if there is none, or if it is too old to fit. */
static const struct accounting_origin *take(struct origins_pending *pending, uint64_t now_ns)
{
	static const struct accounting_origin none;
	bool was_fresh = is_fresh(pending, now_ns);

	pending->time_ns = 0;
	return was_fresh ? &pending->origin : &none;
}

/* Finds or adds a softirq. Returns NULL if the table is full. */
static struct origins_pending *find_softirq(struct origins *origins, const char *name)
{
	FOR_EACH(softirq, origins->softirqs, ARRAY_SIZE(origins->softirqs)) {
		if (!softirq->name[0])
			STR_COPY(softirq->name, name);
		if (str_equal(softirq->name, name))
			return &softirq->raiser;
	}
	return NULL;
}

static struct accounting_origin raiser_of(const struct trace_event *event,
					  const struct accounting_span *handler, const char *thread)
{
	/* A softirq that has work left raises itself, on behalf of whoever raised it first. */
	if (handler && cause_id_equal(&handler->id, &event->cause) && handler->origin.name[0])
		return handler->origin;
	if (handler)
		return origin_named(handler->id.name, event->stack);
	if (event->in_interrupt)
		return origin_named("an interrupt", event->stack);
	return origin_named(event->task.ids.host_tid ? thread : "idle", event->stack);
}

/* A softirq runs once however often it is raised, so only its first raiser counts. */
void origins_note_raise(struct origins *origins, const struct trace_event *event,
			const struct accounting_span *handler, const char *thread, uint64_t now_ns)
{
	struct origins_pending *pending = find_softirq(origins, event->cause.name);

	if (pending && !is_fresh(pending, now_ns))
		*pending = (struct origins_pending){ raiser_of(event, handler, thread), now_ns };
}

/* The kernel looks at the dependencies in the order of their bits, and reports the first. */
void origins_note_tick_stop(struct origins *origins, uint64_t dependencies, uint64_t now_ns)
{
	static const char *const names[] = { "posix_timer",    "perf_events", "sched",
					     "clock_unstable", "rcu",	      "rcu_exp" };

	origins->tick_kept_by = NULL;
	origins->tick_kept_ns = now_ns;
	for (size_t bit = 0; bit < ARRAY_SIZE(names) && !origins->tick_kept_by; bit++)
		if (dependencies & (1U << bit))
			origins->tick_kept_by = names[bit];
}

struct accounting_origin origins_find_waker(struct origins_pending *waking,
					    const struct trace_event *event,
					    const struct accounting_span *handler,
					    const struct accounting_span *call, uint64_t now_ns)
{
	const struct accounting_origin *first = take(waking, now_ns);

	/* A remote waker may leave the last step to an IPI. The IPI's sender is then the waker. */
	if (call)
		return first->name[0] ? *first : call->origin;

	struct accounting_origin waker = actor_of(event, handler);
	/* Another waker's stack may be left from a wake-up that took the thread to another CPU. */
	if (!waker.stack && str_equal(first->name, waker.name))
		waker.stack = first->stack;
	return waker;
}

void origins_explain_handler(struct origins *origins, struct accounting_span *span,
			     enum trace_ipi_channel channel, uint64_t now_ns)
{
	struct origins_pending *raiser =
		span->id.kind == CAUSE_SOFTIRQ ? find_softirq(origins, span->id.name) : NULL;

	if (raiser)
		span->origin = *take(raiser, now_ns);
	else if (channel != IPI_NO_CHANNEL)
		span->origin = *take(&origins->senders[channel], now_ns);
	if (span->id.kind == CAUSE_IRQ && now_ns - origins->tick_kept_ns < DEPENDENCY_LIFETIME_NS)
		span->tick_kept_by = origins->tick_kept_by;
}

void origins_explain_function(struct accounting_span *span, const struct trace_event *event)
{
	if (event->request == REQUEST_NOT_KNOWN)
		return;
	span->request =
		event->request == REQUEST_TIMER_ARMED ? RELATION_ARMED_BY : RELATION_QUEUED_BY;
	span->requester = origin_named(event->cause.name, event->stack);
}
