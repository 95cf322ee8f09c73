/*
 * An interrupt or a switch costs more than the span between its tracepoints. This learns, from
 * the run itself, what such an edge usually costs, to tell that from a stall beside it.
 */
#pragma once

#include "base/duration.h"

/* The bound until enough edges have been seen, and the range of a learnt one. */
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

/* How much of an untraced stretch is the edge's: all up to the bound, else the usual cost. */
uint64_t entry_cost_estimate(struct entry_cost *cost, uint64_t stretch_ns);
