/*
 * A stretch in which a watched thread wanted its CPU and did not have it. Its end stays open for a
 * moment, because the softirq or the switch that follows an interrupt belongs to the same wait.
 */
#pragma once

#include "base/duration.h"

#define WAIT_SPAN_JOIN_NS (10 * NS_PER_US)
/* Waking up on an idle CPU takes some time. That is a gap only from this length on. */
#define WAIT_SPAN_WAKING_LIMIT_NS NS_PER_MS

/* Start from `{ 0 }`. */
struct wait_span {
	uint64_t since_ns; /* 0 if there is none */
	uint64_t until_ns; /* 0 while it lasts */
	bool is_waking;	   /* so far it is only a wake-up on an idle CPU */
};

static inline bool wait_span_lasts(const struct wait_span *wait_span)
{
	return wait_span->since_ns && !wait_span->until_ns;
}

/* Whether the span is a gap. `now_ns` is the end of a span that still lasts. */
static inline bool wait_span_counts(const struct wait_span *wait_span, uint64_t now_ns,
				    uint64_t waking_limit_ns)
{
	return wait_span->since_ns &&
	       (!wait_span->is_waking ||
		(wait_span->until_ns ?: now_ns) - wait_span->since_ns >= waking_limit_ns);
}

/* How a wait begins. */
enum wait_span_start {
	WAIT_SPAN_FRESH,
	WAIT_SPAN_FOLLOW_UP, /* it continues the wait for an interrupt that has just ended */
	WAIT_SPAN_WAKING,    /* with a wake-up on an idle CPU */
};

/* Notes whether the thread waits from now on. Returns an earlier span that is now complete. */
static inline struct wait_span wait_span_set(struct wait_span *wait_span, bool is_waiting,
					     enum wait_span_start start, uint64_t now_ns)
{
	struct wait_span done = { 0 };

	if (wait_span->until_ns &&
	    (now_ns - wait_span->until_ns > WAIT_SPAN_JOIN_NS ||
	     (is_waiting && (start != WAIT_SPAN_FOLLOW_UP || wait_span->is_waking)))) {
		done = *wait_span;
		*wait_span = (struct wait_span){ 0 };
	}
	if (is_waiting && !wait_span->since_ns)
		*wait_span = (struct wait_span){ now_ns, .is_waking = start == WAIT_SPAN_WAKING };
	if (is_waiting)
		wait_span->until_ns = 0;
	else if (wait_span_lasts(wait_span))
		wait_span->until_ns = now_ns;
	return done;
}
