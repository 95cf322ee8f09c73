/*
 * Finds a real workload's gaps in the kernel's events, and passes both on to the lanes. It is a
 * pure function of the events of all CPUs in time order, as threads move between them.
 */
#pragma once

#include "noise/engines/passive/thread_table.h"

struct sched_tracker;

/* Without a call of sched_tracker_add_process, each CPU's main user is watched. NULL if memory ran
 * out. */
struct sched_tracker *sched_tracker_new(struct cpu_queues *queues, struct noise_result *result,
					uint64_t threshold_ns);
/* A wake-up that takes longer than this is a gap, even on an idle CPU. 0 changes nothing. */
void sched_tracker_set_limit(struct sched_tracker *tracker, uint64_t limit_ns);
void sched_tracker_free(struct sched_tracker *tracker);

/* `pid` is of our PID namespace. Its threads are taken up as they are seen, and its children. */
void sched_tracker_add_process(struct sched_tracker *tracker, pid_t pid);
/* Makes a thread known before it has run. */
void sched_tracker_add_thread(struct sched_tracker *tracker, const struct trace_task *task,
			      int cpu);
/* The process's threads show their numbers on the host only as they run: it is in a PID namespace.
 */
void sched_tracker_expect_pid_namespace(struct sched_tracker *tracker);
/* A quota has throttled the workload, so a long idle time after a wake-up is put down to that. */
void sched_tracker_note_quota(struct sched_tracker *tracker);
void sched_tracker_set_window(struct sched_tracker *tracker, const struct noise_window *window);

/* `lane` is NULL for an event of a CPU that is not watched. */
void sched_tracker_feed(struct sched_tracker *tracker, struct cpu_queue *queue,
			const struct trace_event *event);
/* Every event up to then has been fed. */
void sched_tracker_advance(struct sched_tracker *tracker, uint64_t now_ns);

/* Calls `visit` for each watched thread. One for which it returns false has ended unseen. */
void sched_tracker_visit(struct sched_tracker *tracker,
			 bool (*visit)(void *context, const struct noise_thread *), void *context);
size_t sched_tracker_thread_count(const struct sched_tracker *tracker);
/* `tid` is of our PID namespace. */
bool sched_tracker_knows_thread(const struct sched_tracker *tracker, pid_t tid);
/* Completes the result's threads. */
void sched_tracker_finish(struct sched_tracker *tracker);
