/*
 * A lane for each measured CPU: events from any source wait in it until they can be attributed in
 * time order.
 */
#pragma once

#include "noise/attribution/attribution.h"

struct cpu_queue {
	int cpu;
	struct noise_cpu *result;
	struct attribution *attribution;
	/* Set by the engine: no more of its events will be older than this. */
	uint64_t watermark_ns;
	uint64_t flushed_ns; /* its events up to then have been attributed */
	/* The measuring thread, in our PID namespace and on the host; 0 where not known. */
	struct task_ids measurer;
	/* Passive: the main user, for as long as it is active. Either number may be 0. */
	struct task_ids preferred;
	/* Gets the events too, unless it is NULL. It is the engine's to free. */
	struct delayed_threads *delayed;

	struct trace_event *events;
	struct cpu_queue_key *keys;
	size_t count, capacity;
	bool is_dropping;
};

struct cpu_queues {
	struct cpu_queue *queues;
	size_t count;
	struct cpuset cpus;
	struct cpu_queue **by_cpu;
	int cpu_limit;
	struct fork_table *fork_table;
	size_t busiest; /* the most events that one lane had at the last flush */
	bool failed;	/* memory ran out */
	/* Unless NULL, the kernel's events go here first. Its lane may be NULL. */
	void (*divert)(void *context, struct cpu_queue *queue, const struct trace_event *event);
	void *divert_context;
};

/* Makes a lane for each CPU of `result` that the engine of that name is to measure. */
int cpu_queues_init(struct cpu_queues *queues, struct noise_result *result, const char *engine,
		    const struct noise_observer *observer);
void cpu_queues_free(struct cpu_queues *queues);

static inline struct cpu_queue *cpu_queues_find(const struct cpu_queues *queues, int64_t cpu)
{
	return cpu >= 0 && cpu < queues->cpu_limit ? queues->by_cpu[cpu] : NULL;
}

/* A lane that has too many waiting drops the kernel's events, and counts them as lost. */
void cpu_queues_push(struct cpu_queues *queues, struct cpu_queue *queue,
		     const struct trace_event *event);
/* For an event from the kernel. */
void cpu_queues_offer(struct cpu_queues *queues, struct cpu_queue *queue,
		      const struct trace_event *event);
/* For the events that have only a type and a time. */
void cpu_queues_mark(struct cpu_queues *queues, struct cpu_queue *queue, enum trace_event_type type,
		     uint64_t time_ns);
/* Marks every cause as unknown, for that reason. */
void cpu_queues_go_untraced(struct cpu_queues *queues, struct noise_result *result,
			    const char *reason);
/* Attributes what lies at or before each lane's horizon, and not after `end_ns`. */
void cpu_queues_flush(struct cpu_queues *queues, uint64_t end_ns);
