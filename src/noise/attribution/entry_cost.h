/*
 * An interrupt or a context switch costs more than the time between its tracepoints. This learns
 * from the run itself what an entry or exit usually costs, so that a stall next to it is not
 * mistaken for that cost.
 */
#pragma once

#include "base/duration.h"

/* The bound until enough stretches have been seen, and the range of a learnt bound. */
#define ENTRY_COST_FIRST_BOUND_NS (30 * NS_PER_US)
#define ENTRY_COST_MIN_BOUND_NS (3 * NS_PER_US)
#define ENTRY_COST_MAX_BOUND_NS (60 * NS_PER_US)
#define ENTRY_COST_BOUND_FACTOR 5

/* Start from `{ 0 }`. */
struct entry_cost {
	uint32_t recent_ns[31];
	uint32_t usual_ns; /* their median */
	uint64_t seen;
};

/*
 * How much of an untraced stretch is entry or exit cost: all of it if it is within the bound, and
 * otherwise the usual cost. The stretch is also learnt from.
 */
uint64_t entry_cost_estimate(struct entry_cost *cost, uint64_t stretch_ns);
