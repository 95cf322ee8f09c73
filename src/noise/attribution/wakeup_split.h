/*
 * Splits one wake-up into its parts. The caller hands over the time from the deadline on, in order
 * and without holes, and says who had the CPU in each stretch. It reads no clock and no file.
 *
 * The timer's handler is the one that wakes the sleeper. The first timer interrupt after the
 * deadline counts as that too, since PREEMPT_RT leaves an ordinary thread's timer to a softirq.
 */
#pragma once

#include "result/latency.h"

enum wakeup_holder {
	WAKEUP_HOLDER_UNKNOWN,
	WAKEUP_HOLDER_IDLE,
	WAKEUP_HOLDER_THREAD,
	WAKEUP_HOLDER_SLEEPER,
	WAKEUP_HOLDER_HANDLER,
};

struct wakeup_stretch {
	uint64_t until_ns; /* it begins where the one before it has ended */
	enum wakeup_holder holder;
	uint64_t handler_since_ns; /* the handler's entry, which tells it from the others */
	bool is_timer_interrupt;
	bool is_nmi;
};

struct wakeup_split {
	struct latency_split result;
	uint64_t deadline_ns, now_ns; /* the time up to `now_ns` has been handed over */
	bool has_switched;	      /* to the sleeper */

	/* Private. */
	uint64_t latest_ns; /* the deadline with its slack */
	bool is_served;	    /* the timer's interrupt has begun */
	bool is_woken, is_realtime;
	int rank;
	uint64_t own_handler_ns;		   /* the entry of the timer's handler */
	uint64_t other_handler_ns, other_spent_ns; /* the entry and the time of the latest other */
	uint64_t blocker_ns;			   /* the running thread's time as a blocker */
};

void wakeup_split_begin(struct wakeup_split *split, uint64_t deadline_ns, uint64_t slack_ns);
struct wakeup_stretch wakeup_stretch_of_handler(uint64_t until_ns, const struct cause_id *handler,
						uint64_t since_ns);

struct wakeup_piece {
	uint64_t duration_ns;
	enum latency_step step; /* its cause; LATENCY_STEPS if that is the holder */
};

/* Takes the first piece of the stretch. Call it until `now_ns` has reached the stretch's end. */
struct wakeup_piece wakeup_split_take(struct wakeup_split *split,
				      const struct wakeup_stretch *stretch);

/*
 * The sleeper is woken now, by a callback that began at `callback_ns`, in the handler that was
 * entered at `handler_since_ns`. Either is 0 if it was not seen on this CPU. A second call
 * can only add the handler, as for a wake-up that an IPI has brought from another CPU.
 */
void wakeup_split_wake(struct wakeup_split *split, uint64_t callback_ns, uint64_t handler_since_ns);
/* The sleeper's priority, as in trace events. */
void wakeup_split_set_rank(struct wakeup_split *split, int rank);
/* A thread of that priority leaves the CPU now. */
void wakeup_split_switch(struct wakeup_split *split, int leaving_rank, bool is_to_sleeper);
