/*
 * A lane for each measured CPU: events from any source wait in it until they can be attributed in
 * time order.
 */
#pragma once

#include "noise/attribution/attribution.h"

struct lane {
	int cpu;
	struct noise_cpu *result;
	struct attribution *attribution;
	/* Set by the engine: no more of its events will be older than this. */
	uint64_t horizon_ns;
	uint64_t flushed_ns; /* its events up to then have been attributed */
	/* The measuring thread, in our PID namespace and on the host; 0 where not known. */
	struct task_ids measurer;
	/* Passive: the main user, for as long as it is active. Either number may be 0. */
	struct task_ids preferred;
	/* Gets the events too, unless it is NULL. It is the engine's to free. */
	struct kept_waiting *kept_waiting;

	struct noise_event *events;
	struct lane_key *keys;
	size_t count, capacity;
	bool is_dropping;
};

struct lanes {
	struct lane *lanes;
	size_t count;
	struct cpuset cpus;
	struct lane **by_cpu;
	int cpu_limit;
	struct lineage *lineage;
	size_t busiest; /* the most events that one lane had at the last flush */
	bool failed;	/* memory ran out */
	/* Unless NULL, the kernel's events go here first. Its lane may be NULL. */
	void (*divert)(void *context, struct lane *lane, const struct noise_event *event);
	void *divert_context;
};

/* Makes a lane for each CPU of `result` that the engine of that name is to measure. */
int lanes_init(struct lanes *lanes, struct noise_result *result, const char *engine,
	       const struct noise_observer *observer);
void lanes_free(struct lanes *lanes);

static inline struct lane *lanes_find(const struct lanes *lanes, int64_t cpu)
{
	return cpu >= 0 && cpu < lanes->cpu_limit ? lanes->by_cpu[cpu] : NULL;
}

/* A lane that has too many waiting drops the kernel's events, and counts them as lost. */
void lanes_push(struct lanes *lanes, struct lane *lane, const struct noise_event *event);
/* For an event from the kernel. */
void lanes_offer(struct lanes *lanes, struct lane *lane, const struct noise_event *event);
/* For the events that have only a type and a time. */
void lanes_mark(struct lanes *lanes, struct lane *lane, enum noise_event_type type,
		uint64_t time_ns);
/* Marks every cause as unknown, for that reason. */
void lanes_go_untraced(struct lanes *lanes, struct noise_result *result, const char *reason);
/* Attributes what lies at or before each lane's horizon, and not after `end_ns`. */
void lanes_flush(struct lanes *lanes, uint64_t end_ns);
