/* What a live screen shows of a passive run, renewed at each interval. */
#pragma once

#include "contention/sample.h"
#include "run/run.h"

#define BOARD_INTERVAL_NS 1000000000
#define BOARD_SPIKES 32

struct board_cpu {
	const struct noise_cpu *live; /* sums since the start, and the latest surroundings */
	struct known busy, noise;     /* shares of the last interval */
	uint64_t worst_ns;	      /* a gap that goes on included */
	struct cause_id leader;	      /* since the start; valid if there is a worst gap */
	struct noise_gap spikes[BOARD_SPIKES]; /* the longest gap of each interval, latest first */

	struct noise_gap longest;		/* of this interval */
	uint64_t runtime_ns, noise_ns, busy_ns; /* at its start */
};

/* Start from `{ 0 }`. */
struct board {
	struct board_cpu *cpus; /* as in the result */
	size_t count;
	const struct noise_result *result;
	struct surroundings *surroundings;
	uint64_t elapsed_ns, due_ns;
};

/* `quiet` are not interrupted for their surroundings, nor are the kernel's quiet CPUs. */
int board_open(struct board *board, const struct noise_result *result, const char *root,
	       const struct cpuset *quiet, struct error *err);
void board_take_gap(struct board *board, int cpu, const struct noise_gap *gap);
/* True if an interval has ended. */
bool board_update(struct board *board, const struct measure_progress *progress);
void board_free(struct board *board);
