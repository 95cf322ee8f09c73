/* A candidate is the part of a run's noise that one finding may be about, summed over all CPUs. */
#pragma once

#include "diagnose/rules/rule_id.h"
#include "result/finding.h"
#include "result/noise.h"

/* Noise with the same key goes to the same candidate. A member that the rule does not use is 0. */
struct candidate_key {
	enum rule_id rule;
	pid_t tid;		    /* RULE_THREAD: the thread, or the process of a pool */
	int irq;		    /* RULE_DEVICE_IRQ */
	char name[CAUSE_NAME_SIZE]; /* of a thread, a kernel function, a softirq or a vector */
	/* RULE_THREAD: whose short-lived threads these are. It points into the result. */
	const struct owner *owner;
};

/* The longest of the stalls that a candidate stands for. It points into the result. */
struct candidate_stall {
	struct stall_party victim;
	const struct stall_link *link; /* the leading one; NULL if there is no stall */
	const struct stall *worst;     /* the stall with its chain, or NULL if that was not kept */
	const struct stall_group *group; /* NULL in a spike's file */
	uint64_t max_ns;
};

struct candidate {
	struct candidate_key key;
	struct cpuset cpus;
	uint64_t count, total_ns;
	uint64_t max_ns;  /* 0 if unknown, as some of the time is only a part of a cause */
	double weight_ns; /* for ranking: the time that it took, or an estimate of that */
	/* By how much its gaps have passed the run's limit, and the same for its stalls. */
	uint64_t over_limit_ns, stall_over_limit_ns;
	enum result_basis basis;
	bool matters; /* it is large enough for a finding */

	/* Where the largest share, of `largest_ns`, comes from. These point into the result. */
	uint64_t largest_ns;
	const struct cause *cause;
	const struct cause_detail *function; /* if the share is only this function of the cause */
	const struct noise_cpu *cpu;	     /* contention, which has no cause */

	struct candidate_stall stall;
	/* RULE_FAIR_SERVER: the thread that it let run. For a wake-up: the longest share, or NULL.
	 */
	const struct noise_link *link;
	const struct noise_thread *sleeper; /* whose wake-up that was; NULL for a probe's */
	bool is_whole_owner; /* RULE_THREAD: it has all threads of its cause's owner */
	bool was_steered;    /* RULE_SOFTIRQ: packet steering was seen to raise it */
};

/* Start from `{ 0 }`. */
struct candidate_list {
	struct candidate *candidates;
	size_t count;
};

#define AUTO_CANDIDATE_LIST __attribute__((cleanup(candidate_list_free)))
void candidate_list_free(struct candidate_list *list);
/* Finds or adds a candidate. The pointer lasts until the next call; NULL if memory ran out. */
struct candidate *candidate_list_get(struct candidate_list *list, struct candidate_key key);
/* Puts the heaviest first. */
void candidate_list_rank(struct candidate_list *list);
