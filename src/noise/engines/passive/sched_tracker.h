/*
 * Finds a real workload's gaps in the kernel's events, and passes the gaps and the events on to the
 * per-CPU queues. It needs the events of all CPUs in one time order, because threads migrate. It
 * reads no clock and no file, so tests can replay a stream through it.
 *
 * If memory runs out in any call, the next sched_tracker_advance or sched_tracker_finish fails.
 */
#pragma once

#include "noise/engines/passive/thread_table.h"
#include "noise/stalls/tracker.h"
#include "noise/wakeups/tracker.h"

struct sched_tracker;

/* It watches each CPU's busiest thread, unless a process is added. NULL if memory ran out. */
struct sched_tracker *sched_tracker_new(struct cpu_queues *queues, struct noise_result *result,
					uint64_t threshold_ns);
/* A wake-up that takes longer than this is a gap, even on an idle CPU. 0 keeps the default. */
void sched_tracker_set_limit(struct sched_tracker *tracker, uint64_t limit_ns);
/* See `prefers_jobs` of struct noise_passive_options. */
void sched_tracker_prefer_jobs(struct sched_tracker *tracker, bool prefers_jobs);
void sched_tracker_set_completer(struct sched_tracker *tracker, thread_table_completer *complete,
				 void *context);
/* Has the two others watch the same threads. Call it before any thread is added. */
void sched_tracker_share_threads(struct sched_tracker *tracker, struct stall_tracker *stalls,
				 struct wakeup_tracker *wakeups);
/* For struct wakeup_tracker_setup. */
struct noise_thread *sched_tracker_find_watched(void *tracker, pid_t host_tid);
/* Watches only these among the workload's threads. Call it before any thread is added. */
void sched_tracker_pick_threads(struct sched_tracker *tracker,
				const struct noise_picked_threads *picked);
/* Accepts NULL. */
void sched_tracker_free(struct sched_tracker *tracker);

/* Watches the threads and children of a process, as they appear. `pid` is of our PID namespace. */
void sched_tracker_add_process(struct sched_tracker *tracker, pid_t pid);
/*
 * Watches each thread for which `is_member` holds, from when it is seen running, and its children.
 * Threads may then be added at any time, and one that is waiting keeps its place.
 */
typedef bool sched_tracker_filter(void *context, const struct trace_task *task);
void sched_tracker_follow_group(struct sched_tracker *tracker, sched_tracker_filter *is_member,
				void *context);
/* Watches a thread that has not run yet. `cpu` is where it last ran. */
void sched_tracker_add_thread(struct sched_tracker *tracker, const struct trace_task *task,
			      int cpu);
/* Inside a PID namespace, a thread's number on the host is not known until the thread runs. */
void sched_tracker_expect_pid_namespace(struct sched_tracker *tracker);
/* A quota has throttled the workload, so a long idle time after a wake-up counts as throttling. */
void sched_tracker_note_quota(struct sched_tracker *tracker);
void sched_tracker_set_window(struct sched_tracker *tracker, const struct noise_window *window);

/* The event's `cpu` must be set. It may be one that is not watched. */
void sched_tracker_feed(struct sched_tracker *tracker, const struct trace_event *event);
/* Moves the queues' watermarks. Every event up to `now_ns` must have been fed. 0 or -ENOMEM. */
int sched_tracker_advance(struct sched_tracker *tracker, uint64_t now_ns);

enum sched_tracker_fate {
	SCHED_TRACKER_STAYS,
	SCHED_TRACKER_HAS_EXITED,
	SCHED_TRACKER_HAS_LEFT, /* it lives, but is no longer part of the workload */
};

/*
 * Calls `visit` for each thread of the workload, picked or not. It may fill in the thread's cgroup,
 * owner and policy. `now_ns` is the present time, which is ahead of the events.
 */
typedef enum sched_tracker_fate sched_tracker_visitor(void *context, struct noise_thread *thread);
void sched_tracker_visit(struct sched_tracker *tracker, uint64_t now_ns,
			 sched_tracker_visitor *visit, void *context);
void sched_tracker_for_each_picked(const struct sched_tracker *tracker, noise_thread_visitor *visit,
				   void *context);
size_t sched_tracker_thread_count(const struct sched_tracker *tracker);
/* `tid` is of our PID namespace. */
bool sched_tracker_knows_thread(const struct sched_tracker *tracker, pid_t tid);
/* Completes the result's list of threads. 0 or -ENOMEM. */
int sched_tracker_finish(struct sched_tracker *tracker);
