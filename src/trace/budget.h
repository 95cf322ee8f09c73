/*
 * Shares open files and locked memory among the CPUs before anything is opened, so that the first
 * CPUs cannot take what the last ones need.
 */
#pragma once

#include "base/error.h"

/* What is traced on a CPU that is not measured, from most to least. */
enum trace_remote_level {
	REMOTE_ALL,
	REMOTE_ARRIVALS, /* wake-ups, moves and births, without the names of some who caused them */
	REMOTE_NONE,
	REMOTE_LEVELS,
};

struct trace_demand {
	size_t measured_cpus, other_cpus;
	size_t descriptors[REMOTE_LEVELS]; /* of all CPUs together */
	enum trace_remote_level least;	   /* that will do */
	bool wakes_reader;		   /* which takes rings of twice the size */
	bool is_shared;			   /* another trace of ours needs about as much */
};

struct trace_budget {
	enum trace_remote_level remote;
	size_t ring_bytes; /* of a measured CPU */
	size_t other_ring_limit;
};

/* Descriptors that the trace holds at first and then gives back, for reading /proc in mid-run. */
#define TRACE_RESERVE 8

/* Fails with the number of open files that it would take. */
int trace_budget_plan(const struct trace_demand *demand, struct trace_budget *out,
		      struct error *err);
size_t trace_budget_ring_bytes(const struct trace_budget *budget, bool is_measured);
/*
 * The kernel interrupts a CPU each time that its ring has taken this much more, and then wakes
 * whoever waits for the ring. That is half of the ring, but on a quiet CPU never less than it takes
 * without `wakes_reader`. 0 is the kernel's word for half, and the kernel cuts the rest to the
 * ring's size.
 */
size_t trace_budget_watermark(const struct trace_demand *demand, bool is_measured, bool is_quiet);
/* For when the kernel has refused the rings with `rc`. Fails if they cannot get any smaller. */
int trace_budget_shrink(const struct trace_demand *demand, struct trace_budget *budget, int rc,
			struct error *err);
/* Writes what the limits have cost, and how to lift them; "" if nothing. */
void trace_budget_explain(const struct trace_demand *demand, const struct trace_budget *budget,
			  char *text, size_t size);
