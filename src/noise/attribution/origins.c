/* Keeps each origin until the work that it asked for arrives. */

#include "noise/attribution/origins.h"

#include "base/duration.h"

#define ORIGIN_LIFETIME_NS (50 * NS_PER_MS)

static bool is_fresh(const struct origins_pending *pending, uint64_t now_ns)
{
	return pending->time_ns && now_ns - pending->time_ns < ORIGIN_LIFETIME_NS;
}

void origins_pending_note(struct origins_pending *pending, const struct accounting_origin *origin,
			  uint64_t now_ns)
{
	pending->origin = *origin;
	pending->time_ns = now_ns;
}

const struct accounting_origin *origins_pending_take(struct origins_pending *pending,
						     uint64_t now_ns)
{
	static const struct accounting_origin none;
	bool was_fresh = is_fresh(pending, now_ns);

	pending->time_ns = 0;
	return was_fresh ? &pending->origin : &none;
}

/* Finds or adds a softirq. Returns NULL if the table is full. */
static struct origins_pending *raiser_of(struct origins *origins, const char *name)
{
	FOR_EACH(softirq, origins->softirqs, ARRAY_SIZE(origins->softirqs)) {
		if (!softirq->name[0])
			STR_COPY(softirq->name, name);
		if (str_equal(softirq->name, name))
			return &softirq->raiser;
	}
	return NULL;
}

void origins_note_raiser(struct origins *origins, const char *softirq,
			 const struct accounting_origin *raiser, uint64_t now_ns)
{
	struct origins_pending *pending = raiser_of(origins, softirq);

	if (pending && !is_fresh(pending, now_ns))
		origins_pending_note(pending, raiser, now_ns);
}

/* The kernel looks at the dependencies in the order of their bits, and reports the first. */
void origins_note_tick_stop(struct origins *origins, uint64_t dependencies)
{
	static const char *const names[] = { "posix_timer",    "perf_events", "sched",
					     "clock_unstable", "rcu",	      "rcu_exp" };

	origins->tick_kept_by = NULL;
	for (size_t bit = 0; bit < ARRAY_SIZE(names) && !origins->tick_kept_by; bit++)
		if (dependencies & (1U << bit))
			origins->tick_kept_by = names[bit];
}

void origins_explain(struct origins *origins, struct accounting_span *span,
		     enum trace_ipi_channel channel, uint64_t now_ns)
{
	struct origins_pending *pending = NULL;

	if (span->id.kind == CAUSE_SOFTIRQ)
		pending = raiser_of(origins, span->id.name);
	else if (channel != IPI_NO_CHANNEL)
		pending = &origins->senders[channel];
	if (pending)
		span->origin = *origins_pending_take(pending, now_ns);
	if (span->id.kind == CAUSE_IRQ)
		span->tick_kept_by = origins->tick_kept_by;
}
