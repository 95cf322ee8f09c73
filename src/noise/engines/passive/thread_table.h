/* The threads that a passive run watches, and what each has suffered within the window. */
#pragma once

#include "noise/engines/passive/wait_span.h"
#include "noise/stream/engine.h"

struct watch_cpu;

struct watched {
	struct noise_thread sums;
	struct watch_cpu *on;	/* where it is running or waiting; NULL if neither is known */
	struct watch_cpu *home; /* the only CPU on which it counts; NULL for any */
	bool was_seen;		/* by an event, so that a look at /proc is out of date */
	struct stall stall;
	uint64_t woken_ns;	 /* 0 once it has run */
	uint64_t fault_since_ns; /* 0 outside a page fault, or while it is stalled in one */
	uint64_t fault_so_far_ns;
	bool in_fault;
	struct watched *next, *next_waiter, *previous_waiter;
};

struct watched_set {
	struct watched *buckets[1024];
	size_t count;
	struct noise_result *result;
	struct noise_window window;
	uint64_t threshold_ns, waking_limit_ns;
};

struct watched *watched_find(const struct watched_set *set, pid_t host_tid);
/* NULL if memory ran out. */
struct watched *watched_add(struct watched_set *set, const struct noise_task *task);
/* Takes what `task` knows of its numbers and name. */
void watched_learn(struct watched *thread, const struct noise_task *task);
/* Frees it. Its sums go to the result, which keeps the threads that suffered most. */
bool watched_retire(struct watched_set *set, struct watched *thread, uint64_t now_ns);

void watched_set_stalled(const struct watched_set *set, struct watched *thread, bool is_stalled,
			 enum stall_start start, uint64_t now_ns);
/* Counts a wait that ended before the thread was known. */
void watched_add_stall(const struct watched_set *set, struct watched *thread,
		       const struct stall *stall);
/* It has got its CPU. */
void watched_arrive(const struct watched_set *set, struct watched *thread, int cpu,
		    uint64_t now_ns);
void watched_note_fault(const struct watched_set *set, struct watched *thread,
			const struct noise_event *event);

/* How much of that time lies in the window. */
uint64_t window_overlap(const struct noise_window *window, uint64_t from_ns, uint64_t to_ns);
