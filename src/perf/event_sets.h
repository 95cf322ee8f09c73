/*
 * Packs the counters of one CPU into event sets: perf groups that fit the hardware together. Only
 * counting.c, which reads the sets, and cgroup_counts.c use this header.
 */
#pragma once

#include "perf/counter.h"
#include "perf/counting_request.h"

/* Counters of one CPU that were opened as a group. */
struct event_set {
	struct group group;
	struct perf_counter *members[GROUP_LIMIT];
	size_t count;	    /* 0 once it is closed */
	bool is_user_group; /* from braces in the event list; it is never split */
	bool is_topdown;    /* `slots` leads it, and it is never split either */
	bool is_split;	    /* no more counters may join it */
	struct group_totals totals;
	bool has_baseline;
	uint64_t read_ns; /* just after the last interrupting read; 0 after a peek */
	uint64_t retry_ns;
	uint64_t fresh_ns; /* when it last gave totals */
	uint64_t idle_ns;  /* for how long it has been enabled without running */
};

struct perf_cpu_counting {
	int cpu;
	struct event_set *sets; /* in the order in which they were opened */
	size_t set_count;
	bool is_offline;
	bool is_outside;     /* of the cgroup's cpuset, so it has no sets */
	bool is_quiet;	     /* when its sets were opened */
	bool is_new;	     /* its sets have not had their trial run */
	bool is_narrow;	     /* its Arm counters have 32 bits, as wider ones did not fit */
	bool has_full_group; /* one of the user's groups had no room for a member */
	uint64_t generation;
	/* When to reopen the sets that gave way to another program, or 0; and the last pause. */
	uint64_t reopen_ns, reopen_pause_ns;
	size_t usually_crowded_out; /* counters that did not fit before that either */
};

struct perf_counting {
	const struct counting_request *request;
	const struct followed_cgroup *cgroup; /* NULL for whole CPUs */
	uint64_t read_ns;		      /* when the last interval of a cgroup ended */
	struct perf_counter *counters;
	size_t count;
	struct perf_cpu_counting *cpus;
	size_t cpu_count;
	uint64_t retry_ns;
	struct group_tick_source tick;
	struct error no_tick; /* why `tick` is unusable; empty if it is usable */
	struct error crowded; /* the reason of a counter that is crowded out */
};

/* False for an event that cannot be had for a cgroup. Such a counter is never opened. */
bool counter_can_be_had(const struct perf_counting *counting, const struct perf_counter *counter);
bool counter_reads_by_tick(const struct perf_counting *counting,
			   const struct perf_counter *counter);

/*
 * Opens and enables a CPU's counters. Where multiplexing is not allowed, only those that fit stay
 * open.
 */
void event_sets_open(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		     bool uncore_too);
/* The same for one counter that could not be opened before. */
void event_sets_retry(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		      struct perf_counter *counter);
/* The kernel moves an uncore event to another CPU by itself, so hotplug leaves those alone. */
void event_sets_close(struct perf_cpu_counting *cpu, bool uncore_too);
/*
 * Splits the sets that never run. The kernel accepts any group that would fit an empty PMU, even if
 * other users hold some of its counters.
 */
void event_sets_split_idle(struct perf_counting *counting, struct perf_cpu_counting *cpu);

bool event_set_can_split(const struct event_set *set);
void event_set_take_baseline(struct event_set *set);
/* Whether a new set must run for a while to show that it fits. */
bool event_set_is_doubtful(const struct perf_counting *counting, const struct event_set *set);
/*
 * Closes the set if it was multiplexed since `before` where that is not allowed, and returns
 * whether it did. Only the closing interrupts the CPU.
 */
bool event_set_give_way(const struct perf_counting *counting, struct event_set *set,
			const struct group_totals *before);
