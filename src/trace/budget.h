/*
 * Shares open files and locked memory among the CPUs before anything is opened, so that the first
 * CPUs cannot take what the last ones need.
 */
#pragma once

#include "base/error.h"

/*
 * What is traced on a CPU that is not measured. The values are a scale: each level traces less than
 * the one before it, and the budget steps down until the limits are met.
 */
enum trace_remote_level {
	REMOTE_ALL,
	REMOTE_ARRIVALS, /* wake-ups, migrations and forks, but not every waker or sender */
	REMOTE_NONE,
	REMOTE_LEVELS,
};

struct trace_demand {
	size_t measured_cpus, other_cpus;
	size_t descriptors[REMOTE_LEVELS]; /* of all CPUs together */
	enum trace_remote_level least;	   /* the last level that is acceptable */
	bool wakes_reader;		   /* which takes rings of twice the size */
	bool takes_stacks; /* which takes a descriptor and a ring for each measured CPU */
	bool is_shared;	   /* a second source of ours needs about as much */
};

struct trace_budget {
	enum trace_remote_level remote;
	size_t ring_bytes; /* of a measured CPU */
	size_t other_ring_limit;
	size_t stack_ring_bytes; /* 0 if stacks would leave less room for events */
};

/* Descriptors that the source holds during set-up and then frees, for reading /proc in mid-run. */
#define TRACE_RESERVE 8

/* If even the least tracing needs too many open files, the error says how many. */
int trace_budget_plan(const struct trace_demand *demand, struct trace_budget *out,
		      struct error *err);
size_t trace_budget_ring_bytes(const struct trace_budget *budget, bool is_measured);
/*
 * Returns a ring's wakeup_watermark. Each time a ring has taken that many bytes, the kernel
 * interrupts its CPU to wake the reader. With `wakes_reader` it is 0, which means half of the ring.
 * An isolated CPU keeps the large value, so that it is interrupted no more often. The kernel limits
 * the value to the ring's size.
 */
size_t trace_budget_watermark(const struct trace_demand *demand, bool is_measured, bool is_quiet);
/* Halves the rings of events after the kernel refused them with `rc`. Fails if they cannot shrink.
 */
int trace_budget_shrink(const struct trace_demand *demand, struct trace_budget *budget, int rc,
			struct error *err);
/* Writes what the limits have cost, and how to lift them; "" if nothing. */
void trace_budget_explain(const struct trace_demand *demand, const struct trace_budget *budget,
			  char *text, size_t size);
