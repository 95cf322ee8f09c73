/*
 * An interrupt or a switch costs more than the span between its tracepoints. This learns, from
 * the run itself, what such an edge usually costs, to tell that from a stall beside it.
 */
#pragma once

#include "base/duration.h"

/* The bound until enough edges have been seen, and the range of a learnt one. */
#define EDGE_FIRST_BOUND_NS (30 * NS_PER_US)
#define EDGE_MIN_BOUND_NS (3 * NS_PER_US)
#define EDGE_MAX_BOUND_NS (60 * NS_PER_US)
#define EDGE_BOUND_FACTOR 5

/* Start from `{ 0 }`. */
struct edge {
	uint32_t recent_ns[31];
	uint32_t usual_ns; /* their median */
	uint64_t seen;
};

/* How much of an untraced stretch is the edge's: all up to the bound, else the usual cost. */
uint64_t edge_claim(struct edge *edge, uint64_t stretch_ns);
