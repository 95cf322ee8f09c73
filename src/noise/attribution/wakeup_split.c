/* The rules that give each stretch of a wake-up to one part. */

#include "noise/attribution/wakeup_split.h"

#include "base/duration.h"
#include "host/irq.h"
#include "host/priority.h"

/*
 * No thread is blamed for this much of the time after the timer's interrupt. The kernel leaves the
 * interrupt and schedules in it, and the newest kernels also program the next timer.
 */
#define SWITCH_NS (15 * NS_PER_US)

struct wakeup_stretch wakeup_stretch_of_handler(uint64_t until_ns, const struct cause_id *handler,
						uint64_t since_ns)
{
	return (struct wakeup_stretch){
		until_ns,
		WAKEUP_HOLDER_HANDLER,
		since_ns,
		.is_timer_interrupt =
			handler->kind == CAUSE_IRQ && irq_is_local_timer(handler->name),
		.is_nmi = handler->kind == CAUSE_NMI,
	};
}

void wakeup_split_begin(struct wakeup_split *split, uint64_t deadline_ns, uint64_t slack_ns)
{
	*split = (struct wakeup_split){ .deadline_ns = deadline_ns,
					.now_ns = deadline_ns,
					.latest_ns = deadline_ns + slack_ns };
}

static enum latency_part part_of_handler(struct wakeup_split *split,
					 const struct wakeup_stretch *stretch)
{
	uint64_t since_ns = stretch->handler_since_ns;

	if (!split->is_served && stretch->is_timer_interrupt && since_ns >= split->latest_ns) {
		split->is_served = true;
		split->own_handler_ns = since_ns;
	}
	if (stretch->is_nmi)
		return LATENCY_INTERFERENCE;
	if (since_ns == split->own_handler_ns)
		return LATENCY_IRQ_HANDLER;

	/* This handler may yet turn out to be the timer's. */
	if (since_ns != split->other_handler_ns)
		split->other_spent_ns = 0;
	split->other_handler_ns = since_ns;
	split->other_spent_ns += stretch->until_ns - split->now_ns;
	return LATENCY_INTERFERENCE;
}

static enum latency_part part_of(struct wakeup_split *split, const struct wakeup_stretch *stretch)
{
	switch (stretch->holder) {
	case WAKEUP_HOLDER_HANDLER:
		return part_of_handler(split, stretch);
	case WAKEUP_HOLDER_SLEEPER:
		split->result.is_overrun |= !split->has_switched;
		return LATENCY_RETURN_TO_USER;
	case WAKEUP_HOLDER_IDLE:
		split->result.is_from_idle |= !split->is_woken;
		return split->is_served ? LATENCY_IDLE_EXIT : LATENCY_IRQ_DELAY;
	case WAKEUP_HOLDER_THREAD:
		if (split->is_woken)
			split->blocker_ns += stretch->until_ns - split->now_ns;
		return split->is_served ? LATENCY_BLOCKING_THREAD : LATENCY_IRQ_DELAY;
	default:
		return LATENCY_UNKNOWN;
	}
}

static enum latency_step step_of(enum latency_part part, enum wakeup_holder holder)
{
	switch (part) {
	case LATENCY_SLACK:
		return LATENCY_STEP_SLACK;
	case LATENCY_IRQ_DELAY:
		return holder == WAKEUP_HOLDER_IDLE ? LATENCY_STEP_LATE_IRQ_IN_IDLE
						    : LATENCY_STEP_LATE_IRQ;
	case LATENCY_IDLE_EXIT:
		return LATENCY_STEP_IDLE_EXIT;
	case LATENCY_RETURN_TO_USER:
		return LATENCY_STEP_RETURN;
	default:
		return LATENCY_STEPS;
	}
}

struct wakeup_piece wakeup_split_take(struct wakeup_split *split,
				      const struct wakeup_stretch *stretch)
{
	uint64_t *part_ns = split->result.part_ns, from_ns = split->now_ns;
	bool is_slack = !split->is_served && from_ns < split->latest_ns &&
			stretch->holder != WAKEUP_HOLDER_UNKNOWN &&
			stretch->holder != WAKEUP_HOLDER_SLEEPER;
	bool is_switch = split->is_served && stretch->holder == WAKEUP_HOLDER_THREAD &&
			 part_ns[LATENCY_BLOCKING_THREAD] < SWITCH_NS;
	struct wakeup_stretch piece = *stretch;

	if (is_slack)
		piece.until_ns = MIN(piece.until_ns, split->latest_ns);
	if (is_switch)
		piece.until_ns =
			MIN(piece.until_ns, from_ns + SWITCH_NS - part_ns[LATENCY_BLOCKING_THREAD]);

	enum latency_part part = is_slack ? LATENCY_SLACK : part_of(split, &piece);
	/* The wake-up itself may be among the events that were lost. */
	split->is_served |= part == LATENCY_UNKNOWN;
	part_ns[part] += piece.until_ns - from_ns;
	split->now_ns = piece.until_ns;
	return (struct wakeup_piece){ piece.until_ns - from_ns,
				      is_switch ? LATENCY_STEP_SWITCH
						: step_of(part, piece.holder) };
}

void wakeup_split_wake(struct wakeup_split *split, uint64_t callback_ns, uint64_t handler_since_ns)
{
	uint64_t *part_ns = split->result.part_ns;

	if (!split->is_woken)
		split->result.irq_ns = MAX(callback_ns ?: split->now_ns, split->deadline_ns + 1) -
				       split->deadline_ns;
	split->is_woken = split->is_served = true;
	if (!handler_since_ns)
		return;
	split->own_handler_ns = handler_since_ns;
	if (handler_since_ns == split->other_handler_ns) {
		part_ns[LATENCY_INTERFERENCE] -= split->other_spent_ns;
		part_ns[LATENCY_IRQ_HANDLER] += split->other_spent_ns;
		split->other_spent_ns = 0;
	}
}

void wakeup_split_set_rank(struct wakeup_split *split, int rank)
{
	split->rank = rank;
	split->is_realtime = rank < PRIORITY_FIRST_ORDINARY_RANK;
}

void wakeup_split_switch(struct wakeup_split *split, int leaving_rank, bool is_to_sleeper)
{
	if (split->is_realtime && leaving_rank > split->rank)
		split->result.unpreempted_ns += split->blocker_ns;
	split->blocker_ns = 0;
	if (!is_to_sleeper || split->has_switched)
		return;
	split->has_switched = true;
	split->result.thread_ns = split->now_ns - split->deadline_ns;
}
