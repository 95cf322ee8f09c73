/*
 * The state of the stall tracker, for its own files: events.c interprets the scheduler's events and
 * stay.c the others, tracker.c charges the time between them, and chain.c follows a wait to its
 * root.
 */
#pragma once

#include "base/hash.h"
#include "noise/stalls/classify.h"
#include "noise/stalls/history.h"
#include "noise/stalls/thread_time.h"
#include "noise/stalls/tracker.h"

enum stall_state {
	STATE_UNSEEN,
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_ASLEEP,
	STATE_ENDED,
};

#define STALL_RECENT_WAITS 8

/* A thread's long wait, which may be why another thread waited for it. */
struct stall_recent_wait {
	uint64_t from_ns, to_ns;
	int cpu;
	struct stall_part part;
};

/* Any thread that a traced CPU has shown. */
struct stall_thread {
	pid_t host_tid;
	enum stall_state state;
	uint64_t since_ns;  /* its time is accounted for up to here */
	uint64_t polled_ns; /* so much of that was taken for its own code by polls since its last
			       event */
	int cpu;
	bool has_rank;
	int rank;

	/* While it sleeps or is runnable. */
	struct stall_part wait;
	enum classify_verdict verdict; /* of a sleep */
	bool has_waker, was_woken_by_interrupt;
	bool is_waking; /* it was idle, and has been woken on an idle CPU */

	bool is_in_fault, is_fault_in_call, is_reclaiming;
	uint64_t fault_address, mutex_address;
	struct place exact_call; /* with --syscalls: the call that it is in, if any */

	struct stall_recent_wait *recent; /* NULL, or a ring of STALL_RECENT_WAITS */
	uint64_t recent_count;
	struct thread_time *time; /* NULL unless it is watched */
	UT_hash_handle hh;
};

/* Softirqs, hard interrupts and NMIs can interrupt each other in that order. */
#define STALL_HANDLER_LEVELS 3

struct stall_cpu {
	int number;
	struct stall_party task;      /* the running thread, if `is_known` */
	struct stall_thread *running; /* NULL for the idle thread */
	bool is_known, is_losing;
	struct stall_party handlers[STALL_HANDLER_LEVELS];
	unsigned active_handlers; /* a bit for each level */
	struct history *history;
};

struct stall_tracker {
	struct stall_tracker_setup setup;
	struct book_rules rules;
	struct classify_calls calls;
	struct stall_cpu *cpus; /* in the order of the targets */
	struct stall_thread *threads;
	size_t watched_count, losing_count;
	uint64_t start_ns, end_ns; /* of the run, on the events' clock */
	uint64_t now_ns;	   /* from the start of the run */
	bool has_quota, has_changed_since_loss;
	uint64_t longest_unclassified_ns;
	int error;
};

struct stall_thread *stall_tracker_find(const struct stall_tracker *tracker, pid_t host_tid);
/* NULL if the CPU is not traced. */
struct stall_cpu *stall_tracker_cpu(const struct stall_tracker *tracker, int cpu);

/* Keeps the wait that the thread is just ending, if it was long. Returns 0 or -ENOMEM. */
int stall_chain_remember(struct stall_thread *thread, uint64_t now_ns);
/* Finds what held up the thread that ends the wait of `thread`, and so on. */
void stall_chain_follow(const struct stall_tracker *tracker, const struct stall_thread *thread,
			struct stall_chain *out);

/* Finds or adds a thread. Returns NULL, and sets the tracker's error, if memory ran out. */
struct stall_thread *stall_tracker_get(struct stall_tracker *tracker, pid_t host_tid);
/* Frees a thread that is not watched. */
void stall_tracker_forget(struct stall_tracker *tracker, struct stall_thread *thread);
/* Charges the thread's time up to now to what it has been doing. */
void stall_tracker_account(struct stall_tracker *tracker, struct stall_thread *thread);
/* The same up to an earlier time, after which the thread has had no event. */
void stall_tracker_account_until(struct stall_tracker *tracker, struct stall_thread *thread,
				 uint64_t until_ns);
/* The same up to now, after which it is not known what the thread does. */
void stall_tracker_lose(struct stall_tracker *tracker, struct stall_thread *thread);
/* Moves the tracker's present to an event's time. False if that is after the run. */
bool stall_tracker_set_time(struct stall_tracker *tracker, uint64_t time_ns);
/* Whether the thread runs, and is neither interrupted nor reclaiming. */
bool stall_tracker_is_in_own_code(const struct stall_tracker *tracker,
				  const struct stall_thread *thread);
/* The innermost handler that runs on the CPU, or NULL. */
const struct stall_party *stall_cpu_handler(const struct stall_cpu *cpu);

static inline void stall_thread_begin_wait(struct stall_thread *thread, enum stall_reason reason)
{
	thread->wait = (struct stall_part){ reason };
	thread->has_waker = thread->was_woken_by_interrupt = thread->is_waking = false;
}

/* Takes an event of a fault, a call, reclaim or a tick, which concerns the running thread. */
void stall_stay_feed(struct stall_tracker *tracker, struct stall_thread *thread,
		     const struct trace_event *event);
/* Confirms or ends the stay of a watched thread that has just left its CPU at `place`. */
void stall_stay_settle(struct stall_tracker *tracker, struct stall_thread *thread,
		       struct place place);
/* The thread has got a CPU, and goes on with what it was doing in the kernel. */
void stall_stay_resume(struct stall_thread *thread);
