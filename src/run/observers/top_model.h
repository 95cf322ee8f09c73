/* What a live screen shows of a passive run, renewed at each interval. */
#pragma once

#include "contention/sample.h"
#include "run/run.h"

#define TOP_MODEL_INTERVAL_NS 1000000000
#define TOP_MODEL_SPIKES 32

struct top_model_cpu {
	const struct noise_cpu *live; /* sums since the start, and the latest surroundings */
	struct result_optional_double busy, noise; /* shares of the last interval */
	uint64_t worst_ns;			   /* a gap that goes on included */
	struct cause_id leader; /* since the start; valid if there is a worst gap */
	struct noise_gap
		spikes[TOP_MODEL_SPIKES]; /* the longest gap of each interval, latest first */

	struct noise_gap longest;		/* of this interval */
	uint64_t runtime_ns, noise_ns, busy_ns; /* at its start */
};

/* Start from `{ 0 }`. */
struct top_model {
	struct top_model_cpu *cpus; /* as in the result */
	size_t count;
	struct noise_result *result;
	struct contention *contention;
	uint64_t elapsed_ns, due_ns;
};

/* `quiet` are not interrupted for their surroundings, nor are the kernel's quiet CPUs. */
int top_model_open(struct top_model *model, struct noise_result *result, const char *root,
		   const struct cpuset *quiet, struct error *err);
void top_model_take_gap(struct top_model *model, int cpu, const struct noise_gap *gap);
/* True if an interval has ended. */
bool top_model_update(struct top_model *model, const struct run_progress *progress);
void top_model_free(struct top_model *model);
