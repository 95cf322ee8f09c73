/*
 * Gives every nanosecond of one watched thread to its own code, to a stall, or to a sleep. The
 * caller hands over the thread's time in order and without holes. Times count from the start of the
 * run.
 *
 * Parts that follow each other closely make one stall. A *stay* is a page fault or a system call
 * that has begun. The time in it counts as the thread's own until an event confirms that the stay
 * has lasted so long, since a fault that fails has no end, and a tick may find another call.
 */
#pragma once

#include "noise/stalls/book.h"

enum thread_time_stay {
	STAY_NONE,
	STAY_FAULT,
	STAY_EXACT_CALL,
	STAY_SAMPLED_CALL,
};

/* Set `book.thread` and `rules`, and zero the rest. */
struct thread_time {
	struct book book;
	const struct book_rules *rules;
	int cpu;   /* the caller keeps it current */
	int error; /* the first */

	/* Private. */
	uint64_t ran_ns;      /* all time that was handed over as its own */
	struct episode outer; /* the latest stall, which holds the open stay */
	struct episode inner; /* a stall in the time of that stay which is not confirmed yet */
	uint64_t inside_ns[STALL_REASONS]; /* of earlier such stalls, which were counted by
					      themselves */
	struct stall_part inside_leader;   /* the longest part that led one of them */
	enum thread_time_stay stay;
	struct stall_part stay_part;
	uint64_t lead_ns;      /* a guess of the call's time before the tick that first saw it */
	uint64_t confirmed_ns; /* the stay's time on the CPU so far */
	bool was_confirmed_by_tick;
	uint64_t looked_ran_ns; /* `ran_ns` at the last tick or switch */
};

/* How a part of a stall begins. */
enum thread_time_start {
	START_FRESH,
	START_INTERRUPT,
	START_SOFTIRQ,	  /* it may continue an interrupt that has just ended */
	START_PREEMPTION, /* so may this */
};

void thread_time_add_own(struct thread_time *time, uint64_t ns);
/* Undoes the latest of that time, since an event has shown that a call began within it. */
void thread_time_take_back(struct thread_time *time, uint64_t ns);
/* `parts` follow each other from `from_ns`. `chain` is NULL, or explains the first part. */
void thread_time_add_stall(struct thread_time *time, uint64_t from_ns, enum thread_time_start start,
			   const struct stall_part *parts, size_t count,
			   const struct stall_chain *chain);
/* Ends every stall and stay, as the thread has no work, or is out of sight. */
void thread_time_rest(struct thread_time *time, bool is_unfinished);
/* The thread has woken another, so a new wait for the same lock is a new stall. */
void thread_time_note_progress(struct thread_time *time);
/* Counts the stalls that nothing can continue any more. The time up to now must be handed over. */
void thread_time_expire(struct thread_time *time);

/* These are called when the time up to `now_ns` has been handed over. */

/* Ends any other stay. `part` says what the stay's time will be charged to. */
void thread_time_open_stay(struct thread_time *time, enum thread_time_stay stay,
			   const struct stall_part *part, uint64_t now_ns, bool is_at_tick);
/* The open stay has lasted until now. */
void thread_time_confirm_stay(struct thread_time *time, uint64_t now_ns, bool is_at_tick);
/* The open stay, if any, has ended at some time since it was last confirmed. */
void thread_time_close_stay(struct thread_time *time);
/* The thread's own time since the open stay was opened or last confirmed. */
uint64_t thread_time_unconfirmed_ns(const struct thread_time *time);
/* The length so far of the stall that a new part may continue. */
uint64_t thread_time_open_ns(const struct thread_time *time);
/* A tick or a switch has shown whether the thread is in a call. */
void thread_time_note_look(struct thread_time *time);

void thread_time_free(struct thread_time *time);
