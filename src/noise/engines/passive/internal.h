/*
 * The state of the passive engine, for its own files: engine.c moves the events, and workload.c
 * and sleepers.c read in /proc and the cgroups what no event shows.
 */
#pragma once

#include "host/quotas.h"
#include "noise/engines/passive/membership.h"
#include "noise/engines/passive/sched_tracker.h"

struct passive {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct trace_source *source;
	struct sched_tracker *tracker;
	struct stall_tracker *stalls;		     /* NULL unless stalls are followed */
	struct wakeup_tracker *wakeups;		     /* likewise */
	uint64_t mappings_due_ns, longest_mapped_ns; /* see passive_name_mapping */
	struct reorder_queue waiting;		     /* the events of all CPUs */
	int error;	   /* from the sink, for the next poll to return */
	uint64_t ready_ns; /* from when every tracepoint has been on */
	uint64_t start_ns; /* of the window; NOISE_NEVER until it is known */
	uint64_t fed_ns;   /* the tracker has had the events up to this time */
	uint64_t upkeep_ns;
	bool has_lost, has_started;
	struct quotas quotas;
	struct membership membership; /* its folder is NULL unless a cgroup is watched */
};

/* If memory runs out, the next poll fails. */
void passive_queue_event(struct passive *passive, const struct trace_event *event);

/*
 * For struct book_rules. It reads /proc, and so it names only a few mappings each second, and that
 * of the longest stall so far.
 */
void passive_name_mapping(void *context, const struct task_ids *ids, uint64_t address,
			  uint64_t stall_ns, char *out, size_t size);
/* Queues a TRACE_ASLEEP for a thread that /proc has shown asleep. */
void passive_note_asleep(struct passive *passive, pid_t id, const struct task *task);

/* Tells the tracker whom to watch, once tracing has begun. Returns 0 or -ENOMEM. */
int passive_find_workload(struct passive *passive);
/* Lists the cgroup, watches the threads that have joined, and lets go of those that have left. */
int passive_follow_cgroup(struct passive *passive);
/* Puts the quota that has throttled the workload most in the result, while its cgroup exists. */
void passive_name_quota(struct passive *passive);
/* Notices exits and throttling, and finds the runnable threads again after lost events. */
void passive_check_threads(struct passive *passive);
/* At the end of the run: gives a caveat to each CPU on which a thread's wait went unseen. */
void passive_note_unseen(struct passive *passive);
