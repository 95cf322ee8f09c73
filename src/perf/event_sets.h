/* What counting.c, which reads groups, shares with teams.c, which forms and opens them. */
#pragma once

#include "perf/counting.h"

/* Counters of one CPU that were opened as a group. */
struct event_set {
	struct group group;
	struct perf_counter *members[GROUP_LIMIT];
	size_t count;	    /* 0 once it is closed */
	bool is_user_group; /* the user's own group, which is never split */
	bool is_topdown;    /* `slots` leads it, and it is never split either */
	bool is_split;	    /* its members go singly from now on */
	struct group_totals totals;
	bool has_baseline;
	uint64_t read_ns; /* just after the last interrupting read, or 0 after a look */
	uint64_t retry_ns;
	uint64_t fresh_ns; /* when it last gave totals */
	uint64_t idle_ns;  /* for how long it has been enabled without running */
};

struct perf_cpu_counting {
	int cpu;
	struct event_set *sets; /* in the order in which they were opened */
	size_t set_count;
	bool is_offline;
	bool is_quiet;	     /* when its teams were opened */
	bool is_new;	     /* they have not had their trial */
	bool is_narrow;	     /* its Arm counters have 32 bits, as wider ones did not fit */
	bool has_full_group; /* one of the user's groups had no room for a member */
	uint64_t generation;
	/* After it gave way to another program: when to try again; otherwise 0. */
	uint64_t reopen_ns, reopen_pause_ns;
	size_t usually_crowded_out; /* counters that did not fit before that either */
};

struct perf_counting {
	const struct counting_request *request;
	struct perf_counter *counters;
	size_t count;
	struct perf_cpu_counting *cpus;
	size_t cpu_count;
	uint64_t retry_ns;
	struct group_tick_source tick;
	struct error no_tick; /* empty if there is one */
	struct error crowded; /* the reason of a counter that is crowded out */
};

bool counter_is_uncore(const struct perf_counter *counter);
bool counter_reads_by_tick(const struct perf_counting *counting,
			   const struct perf_counter *counter);

/* Opens and enables a CPU's counters. Where none may be multiplexed, only those that fit stay. */
void event_sets_open(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		     bool uncore_too);
/* The same for one counter that could not be opened before. */
void event_sets_retry(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		      struct perf_counter *counter);
/* The kernel moves an uncore event to another CPU by itself, so hotplug leaves those alone. */
void event_sets_close(struct perf_cpu_counting *cpu, bool uncore_too);
/* The kernel admits a group that would fit an empty PMU, so one may open and never run. */
void event_sets_split_idle(struct perf_counting *counting, struct perf_cpu_counting *cpu);

bool event_set_can_split(const struct event_set *set);
void event_set_take_baseline(struct event_set *set);
/* Whether only some time can show that a new team runs as it should. */
bool event_set_is_doubtful(const struct perf_counting *counting, const struct event_set *set);
/* Closes a team that was multiplexed since `before`, if it must not be. Interrupts only then. */
bool event_set_give_way(const struct perf_counting *counting, struct event_set *set,
			const struct group_totals *before);
