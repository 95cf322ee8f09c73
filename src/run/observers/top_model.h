/*
 * The data behind the live screen of a passive run, updated once per interval. It counts no gaps
 * itself: it reads the sums that the run keeps in its result.
 */
#pragma once

#include "contention/sample.h"
#include "result/stall_words.h"
#include "run/run.h"

#define TOP_MODEL_INTERVAL_NS 1000000000
#define TOP_MODEL_SPIKES 32

struct top_model_cpu {
	const struct noise_cpu *live; /* the sums since the start, and the latest contention */
	struct result_optional_double busy, noise; /* shares of the last interval */
	/* With a sleeping probe, these two take their place. They are of the last interval too. */
	struct result_optional_double average_ns, max_ns;
	uint64_t worst_ns;	/* includes a gap that has not ended */
	struct cause_id leader; /* the largest cause since the start; valid if worst_ns is not 0 */
	struct owner leader_owner;
	/* The longest gap of each interval that had one, latest first. */
	struct noise_gap spikes[TOP_MODEL_SPIKES];

	struct noise_gap longest;		       /* of the current interval */
	uint64_t runtime_ns, noise_ns, busy_ns, count; /* the sums when that interval began */
};

#define TOP_MODEL_THREADS 64

/* A watched thread's stalls since the start. */
struct top_model_thread {
	pid_t tid;
	char name[CAUSE_NAME_SIZE];
	int cpu;
	char policy[32];
	uint64_t count, total_ns, max_ns;
	struct stall_label longest; /* "" if `count` is 0 */
};

/* A zeroed model ignores gaps, and may be freed. */
struct top_model {
	struct top_model_cpu *cpus; /* in the order of the result */
	size_t count;
	struct noise_result *result;
	struct contention *contention;
	uint64_t elapsed_ns, due_ns;
	struct top_model_thread threads[TOP_MODEL_THREADS]; /* the longest stall first */
	size_t thread_count;
};

/*
 * Call this once the run has chosen its CPUs. Sampling contention interrupts neither the CPUs in
 * `quiet` nor those that the kernel isolates.
 */
int top_model_open(struct top_model *model, struct noise_result *result, const char *root,
		   const struct cpuset *quiet, struct error *err);
/* If memory runs out, the gap is missing from the spikes, but from no sum. */
void top_model_take_gap(struct top_model *model, int cpu, const struct noise_gap *gap);
/* Returns true if an interval has ended, so that the screen needs drawing. */
bool top_model_update(struct top_model *model, const struct run_progress *progress);
void top_model_free(struct top_model *model);
