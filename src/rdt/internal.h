/*
 * What the files of rdt/ share. Three things are called a group here:
 *
 * A struct rdt_group is what the user asked to monitor: some cores, some processes, a cgroup, or
 * an existing resctrl group.
 *
 * A struct rdt_mon_group is a directory under resctrl's mon_groups that we have made. Each one
 * takes an RMID, and those are scarce.
 *
 * A struct resctrl_group is any control or monitor group that a listing of resctrl has found.
 */
#pragma once

#include "perf/counting.h"
#include "perf/machine.h"
#include "rdt/mon_group.h"
#include "rdt/rdt.h"
#include "rdt/tids.h"

/* The file of one event, such as mbm_total_bytes, with its previous value. */
struct rdt_event_file {
	int fd;
	bool has_had_number, has_base;
	uint64_t base, base_ns;
};

/*
 * A group's share of a monitor group: its counters in one L3 domain. The hardware counts each
 * domain separately, so core groups in different domains can share one monitor group.
 */
struct rdt_share {
	struct rdt_mon_group *mon_group; /* NULL for an existing group */
	int domain;
	bool is_used;	    /* it is read; for a core group, it has CPUs now */
	bool was_ever_used; /* then it is kept, as cache lines still carry its RMID */
	struct rdt_event_file files[RDT_EVENTS];
};

/* The bytes counted so far, and the mark at which the last rate ended. */
struct rdt_byte_total {
	uint64_t total;
	bool has_mark;
	unsigned breaks;
	uint64_t marked_total, marked_ns;
};

/* A thread of a process group, with a group of counters for each kind of core. */
struct rdt_thread {
	pid_t tid;
	bool is_there;
	struct thread_counters *counters;
};

struct rdt_group {
	const struct rdt_spec *spec;
	struct rdt_share *shares;
	size_t share_count;
	struct error problem; /* why resctrl has no value for it, or empty */
	bool is_idle;	      /* it has no thread to monitor, which is no fault */
	bool is_new;	      /* a cgroup that had no monitor group before this reading */
	bool is_disturbed;    /* its CPUs or monitor groups changed in this interval */
	bool is_cut;	      /* its bandwidth misses a part of this interval */
	size_t moved;	      /* how many threads this reading has moved */
	bool has_skipped;     /* its threads' counters were not read the last time */
	struct rdt_byte_total byte_totals[RDT_REMOTE + 1];
	int64_t remote_offset;
	struct rdt_thread *threads; /* by number */
	size_t thread_count;
	uint64_t counted_ns;
	struct perf_counting *counting; /* of a cgroup */
	struct error no_counting;	/* why that could not be opened */
	struct rdt_value values[RDT_MEASURES];
};

enum rdt_count {
	COUNT_CYCLES,
	COUNT_INSTRUCTIONS,
	COUNT_REFERENCES,
	COUNT_MISSES,
	COUNTS
};

struct rdt {
	struct rdt_request request;
	struct resctrl resctrl;
	struct host host;
	struct rdt_group *groups; /* with room for all cgroups, so the plan's never move */
	size_t count;
	struct followed_list followed; /* each one's state is its struct rdt_spec */
	struct rdt_mon_group **mon_groups;
	size_t mon_group_count;

	bool ignores_snc; /* see resctrl_ignores_snc */
	bool is_settled;  /* every core group is where it should be */
	struct cpuset placed_online;
	struct rdt_group **group_of; /* this and the next two are indexed by CPU */
	struct rdt_mon_group **mon_group_of;
	int *domain_of;
	int cpu_limit;
	struct error shortage, refusal; /* why no monitor group can be made: for now, or ever */

	bool has_tried_counters;
	struct error no_counters; /* why there are no perf counters, or empty */
	struct error no_cpu_counters;
	struct machine machine;
	struct events events;
	enum rdt_count count_of[COUNTS]; /* for each event */
	struct counting_request counting_request, cgroup_request;
	struct perf_counting *counting;
};

/* rdt/shares.c. These three need resctrl's lock. */
int rdt_add_mon_group(struct rdt *rdt, const char *control, bool has_tasks,
		      struct rdt_mon_group **out, struct error *err);
/* Lists the groups, after removing what killed runs have left. */
int rdt_list_groups(struct rdt *rdt, struct resctrl_groups *out);
bool rdt_owns(const struct rdt *rdt, const char *path);
struct rdt_share *rdt_group_add_share(struct rdt_group *group, struct rdt_mon_group *mon_group,
				      int domain);
struct rdt_share *rdt_group_find_share(const struct rdt_group *group,
				       const struct rdt_mon_group *mon_group, int domain);
/* Gives the group a share of `mon_group` in every domain. */
int rdt_group_cover_domains(const struct rdt *rdt, struct rdt_group *group,
			    struct rdt_mon_group *mon_group);
void rdt_share_close(struct rdt_share *share);

/* rdt/place.c. Finds what others or hotplug have changed, and puts the core groups in place. */
void rdt_place_cores(struct rdt *rdt);

/* rdt/tasks.c */
void rdt_place_tasks(struct rdt *rdt);
/* Moves those of a group's threads that are in none of its monitor groups. */
void rdt_move_in(struct rdt *rdt, struct rdt_group *group, const struct tids *threads);

/* rdt/cgroups.c. A reading starts with the first of these, and ends with the second. */
void rdt_follow_cgroups(struct rdt *rdt);
/* Frees the RMIDs of the cgroups that have ended. Their values stay until the next reading. */
void rdt_release_ended(struct rdt *rdt);
void rdt_forget_cgroup(struct followed_cgroup *cgroup);

/* rdt/cgroup_tasks.c. `found` has the threads of each earlier group, and gets this one's. */
void rdt_place_cgroup(struct rdt *rdt, struct rdt_group *group, struct tids *found);

/* rdt/readings.c */
void rdt_group_read(const struct rdt *rdt, struct rdt_group *group);

/* rdt/counters.c */
void rdt_read_counters(struct rdt *rdt, bool may_count);
void thread_counters_free(struct thread_counters *counters);
