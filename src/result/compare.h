/*
 * What changed between two runs, CPU by CPU and cause by cause, and what makes them hard to
 * compare. Amounts are rates per second, so the runs need not be equally long. A comparison points
 * into both results, which must outlive it.
 */
#pragma once

#include "result/compare_threads.h"
#include "result/run.h"

/* The index into every array below that has two elements. */
enum compare_side {
	COMPARE_BEFORE,
	COMPARE_AFTER,
	COMPARE_SIDES,
};

struct compare_cause {
	struct cause_id id; /* only the parts that survive a restart: no pid, no IRQ number */
	const struct owner *owner; /* NULL if it has none, or if one run did not know it */
	double ns_per_s[COMPARE_SIDES];
	bool is_placed; /* private: its run knew its cgroup or its owner */
};

/* A CPU that both runs measured. */
struct compare_cpu {
	const struct noise_cpu *sides[COMPARE_SIDES];
	double noise_ns_per_s[COMPARE_SIDES], gaps_per_s[COMPARE_SIDES];
	double change;		      /* how far the share of lost time moved, up or down */
	struct compare_cause *causes; /* largest change first; none unless both runs were traced */
	size_t cause_count;
};

/* A condition that differs between the runs. An empty value is the default. */
struct compare_mismatch {
	const char *what;
	char values[COMPARE_SIDES][256];
};

/* What is particular to one of the runs. */
struct compare_run {
	const struct result *result;
	struct cpuset only_here;  /* CPUs that the other run did not measure */
	struct cpuset incomplete; /* CPUs that lost events, gaps or time */
	char *boot_options;	  /* those that the other run lacks, with blanks between them */
	/* The ids of findings that the other run lacks and no cause stands for, with commas. */
	char *findings;
	uint64_t others_max_ns; /* the longest gap on the compared CPUs after the first */
};

struct compare {
	struct compare_run runs[COMPARE_SIDES];
	struct compare_cpu *cpus; /* largest change first */
	size_t cpu_count;
	struct compare_threads_row *threads;
	size_t thread_count;
	struct compare_mismatch *mismatches;
	size_t mismatch_count;
	bool durations_differ; /* by so much that the maxima are not comparable */
	bool seems_swapped;    /* the run before started later */
};

#define AUTO_COMPARE __attribute__((cleanup(compare_free)))
int compare_results(const struct result *before, const struct result *after, struct compare *out,
		    struct error *err);
void compare_free(struct compare *compare);

/* The sum of the CPU's causes after the first `limit`. Its id is empty. */
struct compare_cause compare_unlisted_causes(const struct compare_cpu *cpu, size_t limit);
