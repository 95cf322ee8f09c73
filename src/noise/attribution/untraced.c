/* Chooses the span that an untraced stretch belongs to, and how much of the stretch. */

#include "noise/attribution/untraced.h"

static enum untraced_class class_of(enum cause_kind kind)
{
	switch (kind) {
	case CAUSE_THREAD:
		return UNTRACED_THREAD;
	case CAUSE_IRQ:
		return UNTRACED_IRQ;
	case CAUSE_IPI:
		return UNTRACED_IPI;
	case CAUSE_SOFTIRQ:
		return UNTRACED_SOFTIRQ;
	default:
		return UNTRACED_OTHER;
	}
}

static enum untraced_side side_of(const struct untraced *untraced, bool has_next)
{
	if (!untraced->has_last)
		return UNTRACED_LEADING;
	return has_next ? UNTRACED_BETWEEN : UNTRACED_TRAILING;
}

void untraced_charge(struct untraced *untraced, struct accounting_span *next)
{
	uint64_t stretch_ns = untraced->stretch_ns, cost_ns = 0;

	if (!stretch_ns)
		return;
	untraced->stretch_ns = 0;

	bool goes_to_last = untraced->has_last &&
			    (!next || untraced->last_has_no_exit || next->id.kind == CAUSE_SOFTIRQ);
	struct accounting_span *span = goes_to_last ? &untraced->last : next;
	if (goes_to_last && untraced->last_has_no_exit)
		cost_ns = stretch_ns;
	else if (span)
		cost_ns = entry_cost_estimate(
			&untraced->costs[class_of(span->id.kind)][side_of(untraced, next)],
			stretch_ns);
	if (cost_ns < stretch_ns)
		accounting_charge(untraced->accounting, untraced->unexplained,
				  stretch_ns - cost_ns);
	if (cost_ns)
		accounting_charge(untraced->accounting, span, cost_ns);
}

static void forget_last(struct untraced *untraced)
{
	if (untraced->last_has_ended)
		cause_table_end_thread(untraced->accounting->causes, &untraced->last.id);
	untraced->has_last = untraced->last_has_ended = false;
}

void untraced_set_last(struct untraced *untraced, const struct accounting_span *span,
		       bool has_no_exit)
{
	/* The time after a softirq is the exit of the interrupt that ran the softirq. */
	if (span->id.kind == CAUSE_SOFTIRQ && untraced->has_last) {
		untraced->last_has_no_exit = false;
		return;
	}
	forget_last(untraced);
	untraced->last = *span;
	untraced->has_last = true;
	untraced->last_has_no_exit = has_no_exit;
}

bool untraced_defer_thread_end(struct untraced *untraced, const struct cause_id *id)
{
	if (!untraced->has_last || !cause_id_equal(&untraced->last.id, id))
		return false;
	untraced->last_has_ended = true;
	return true;
}

void untraced_finish(struct untraced *untraced)
{
	untraced_charge(untraced, NULL);
	forget_last(untraced);
}
