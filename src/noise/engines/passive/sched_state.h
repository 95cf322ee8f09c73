/*
 * The state of the scheduler tracker, for its own files: sched_events.c interprets the events,
 * watched_cpu.c keeps each CPU's state, and busiest_thread.c chooses the threads.
 */
#pragma once

#include "noise/engines/passive/cpu_share.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/engines/passive/unmatched_waits.h"
#include "noise/stream/gap_writer.h"

struct sched_tracker_cpu {
	struct gap_writer writer;
	bool is_known;	   /* `task` is the running thread */
	bool runs_ignored; /* `task` is of the workload, but is not picked */
	bool is_losing;	   /* events are being lost */
	struct trace_task task;
	unsigned interrupts; /* a bit for each cause_kind whose handler is running */
	struct thread_table_entry *running, *waiters; /* watched threads only */
	struct wait_span wait_span;		      /* the CPU's current gap */
	uint64_t counted_ns;			      /* the sums are complete up to this time */
	uint64_t waking_interrupt_ns;		      /* of interrupts, in the current wake-up */
	/* The wait before `task` ran, kept until it is known whether `task` is watched. */
	struct wait_span unmatched_wait_since;

	/* For busiest_thread.c. */
	struct thread_table_entry *busiest;
	struct cpu_share share;
	uint64_t credited_ns; /* `share` is complete up to this time */
	pid_t challenger;     /* a thread that is busier than `busiest` */
	uint64_t takeover_ns; /* when the challenger may replace it */
};

struct sched_tracker {
	struct cpu_queues *queues;
	struct sched_tracker_cpu *cpus; /* one for each queue */
	struct thread_table threads;
	struct stall_tracker *stalls;	/* may be NULL */
	struct wakeup_tracker *wakeups; /* likewise */
	struct noise_picked_threads picked;
	pid_t *processes;
	size_t process_count;
	sched_tracker_filter *is_member; /* NULL unless a group is followed */
	void *member_context;
	bool follows_processes, prefers_jobs, has_quota, is_in_pid_namespace;
	struct unmatched_waits unmatched;
	uint64_t now_ns;
	int error; /* for sched_tracker_advance and sched_tracker_finish to return */
};

/* Finds or adds a thread. Returns NULL, and sets the tracker's error, if memory ran out. */
struct thread_table_entry *tracker_add_entry(struct sched_tracker *tracker,
					     const struct trace_task *task);
/* Starts or stops watching a thread of the workload, as its name or id is picked or not. */
void tracker_apply_pick(struct sched_tracker *tracker, struct thread_table_entry *thread);
/* Puts a thread that is watched from now on where it is running or waiting, if that is known. */
void tracker_place_newcomer(struct sched_tracker *tracker, struct thread_table_entry *thread);
/* Sets the flags that make attribution treat the running thread as the one that is measured. */
void watched_cpu_label_task(const struct sched_tracker_cpu *cpu, struct trace_task *task);
/* Writes a TRACE_ROLE: which thread runs, and what to charge if the CPU idles. */
void watched_cpu_write_role(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu);
/* The CPU's current waits stop being plain wake-ups, and count as gaps however short. */
void watched_cpu_end_waking(struct sched_tracker_cpu *cpu);
/* Adds the time since the last call to the sums. Call it before every change to the CPU. */
void watched_cpu_count_time(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu);
/* Notes whether a watched thread is kept from the CPU, and writes a gap that has ended. */
void watched_cpu_set_waiting(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     bool is_waiting, enum wait_span_start start);
/* Starts or ends the CPU's gap. Call it after every change to the CPU. */
void watched_cpu_update(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			enum wait_span_start start);
/* Removes the thread from its CPU, but lets the thread's own wait go on. */
void watched_cpu_unlink(struct sched_tracker *tracker, struct thread_table_entry *thread);
/* Removes the thread from its CPU and ends its wait: it sleeps, or its state is unknown. */
void watched_cpu_drop(struct sched_tracker *tracker, struct thread_table_entry *thread);
/* Stops watching the thread, moves its sums to the result, and frees it. */
void watched_cpu_retire(struct sched_tracker *tracker, struct thread_table_entry *thread);
/* Adds the thread to the CPU's waiters, and nothing more. */
void watched_cpu_link_waiter(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     struct thread_table_entry *thread, enum wait_span_start start);
/* The thread has become runnable on this CPU, by a wake-up or a migration. */
void watched_cpu_enqueue(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			 struct thread_table_entry *thread);
/* The thread has got this CPU. */
void watched_cpu_set_running(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     struct thread_table_entry *thread);

/* Credits the running thread with its time, and watches it if it has become the busiest. */
void busiest_thread_choose(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu);
