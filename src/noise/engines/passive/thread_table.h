/* The threads that passive mode watches, and the time that each has lost within the window. */
#pragma once

#include "base/hash.h"
#include "noise/engines/passive/wait_span.h"
#include "noise/stream/engine.h"

struct sched_tracker_cpu;

struct thread_table_entry {
	struct noise_thread sums;
	struct sched_tracker_cpu *on; /* where it is running or waiting; NULL if neither is known */
	struct sched_tracker_cpu *home; /* the only CPU on which it counts; NULL for any */
	bool is_ignored;		/* it is of the workload, but the user has picked others */
	bool is_new;			/* it was created during the run */
	bool was_seen;			/* by an event, which is newer than what /proc showed */
	struct wait_span wait_span;
	uint64_t gone_ns;	 /* when it was first found to have exited, or 0 */
	uint64_t woken_ns;	 /* 0 once it has run */
	uint64_t fault_since_ns; /* 0 outside a page fault, or while waiting within one */
	uint64_t fault_so_far_ns;
	bool in_fault;
	struct thread_table_entry *next_waiter, *previous_waiter;
	UT_hash_handle hh;
};

/* Completes the sums of a thread that is no longer watched, and has got a place in the result. */
typedef void thread_table_completer(void *context, struct noise_thread *thread);

struct thread_table {
	thread_table_completer *complete; /* may be NULL */
	void *complete_context;
	struct thread_table_entry *by_host_tid;
	struct noise_result *result;
	struct noise_window window;
	uint64_t threshold_ns, waking_limit_ns;
};

struct thread_table_entry *thread_table_find(const struct thread_table *table, pid_t host_tid);
/* NULL if memory ran out. */
struct thread_table_entry *thread_table_add(struct thread_table *table,
					    const struct trace_task *task);
/* Frees every entry, and adds nothing to the result. */
void thread_table_free(struct thread_table *table);
/* Copies the numbers and the name that `task` has. */
void thread_table_learn(struct thread_table_entry *thread, const struct trace_task *task);
/*
 * Frees the entry. Its sums go to the result, which keeps the threads with the longest stalls, or
 * else those that lost most. Returns 0 or -ENOMEM.
 */
int thread_table_retire(struct thread_table *table, struct thread_table_entry *thread,
			uint64_t now_ns);

void thread_table_set_waiting(const struct thread_table *table, struct thread_table_entry *thread,
			      bool is_waiting, enum wait_span_start start, uint64_t now_ns);
/* Counts a wait that ended before the thread was known. */
void thread_table_add_wait(const struct thread_table *table, struct thread_table_entry *thread,
			   const struct wait_span *wait_span);
/* The thread has got a CPU. Counts the wake-up or the migration that led there. */
void thread_table_arrive(const struct thread_table *table, struct thread_table_entry *thread,
			 int cpu, uint64_t now_ns);
void thread_table_note_fault(const struct thread_table *table, struct thread_table_entry *thread,
			     const struct trace_event *event);
