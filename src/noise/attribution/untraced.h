/*
 * The time in a gap during which, by the tracepoints, the measuring thread was running. Tracepoints
 * miss the entry and exit of an interrupt or a switch, so such a stretch is charged to the span
 * next to it, up to the usual cost of that (see entry_cost.h). The rest is unexplained.
 */
#pragma once

#include "noise/attribution/accounting.h"
#include "noise/attribution/entry_cost.h"

/* Where in a gap a stretch lies. Each place has its own usual cost. */
enum untraced_side {
	UNTRACED_LEADING,
	UNTRACED_BETWEEN,
	UNTRACED_TRAILING,
	UNTRACED_SIDES,
};

/* The spans that have a usual cost of their own. */
enum untraced_class {
	UNTRACED_THREAD,
	UNTRACED_IRQ,
	UNTRACED_IPI,
	UNTRACED_SOFTIRQ,
	UNTRACED_OTHER,
	UNTRACED_CLASSES,
};

struct untraced {
	struct accounting *accounting;
	struct accounting_span *unexplained;
	uint64_t stretch_ns; /* not charged yet; the caller adds to it */

	/* The span from which the CPU last returned to the measuring thread, in this gap. */
	struct accounting_span last;
	bool has_last, last_has_no_exit, last_has_ended;
	struct entry_cost costs[UNTRACED_CLASSES][UNTRACED_SIDES];
};

/* Charges the stretch as the entry of `next`, or if that is NULL as the exit of the last span. */
void untraced_charge(struct untraced *untraced, struct accounting_span *next);
/* The CPU returns from `span` to the measuring thread, within a gap. */
void untraced_set_last(struct untraced *untraced, const struct accounting_span *span,
		       bool has_no_exit);
/*
 * If the thread that has exited is the last span, its exit is still to be charged. Then this
 * returns true, and ends the thread's cause later.
 */
bool untraced_defer_thread_end(struct untraced *untraced, const struct cause_id *id);
/* Charges the stretch, and forgets the last span: the gap has ended, or events were lost. */
void untraced_finish(struct untraced *untraced);
