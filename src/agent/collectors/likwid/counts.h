/*
 * Counts a plan's counters. On most CPUs the sets take turns on the hardware, which spares them the
 * interrupts of the kernel's multiplexing. Each change of turn interrupts a CPU too, so the quiet
 * ones count all sets together, without a pause, as far as those fit.
 */
#pragma once

#include "agent/collectors/likwid/plan.h"
#include "perf/counting.h"

extern const char likwid_on_quiet_cpu[];

/* The events of one set, or of all, on some CPUs. */
struct likwid_batch {
	struct events events;
	struct cpuset *event_cpus;
	size_t *event_of; /* for each of the plan's counters, an index into `events`, or SIZE_MAX */
	struct counting_request request;
	struct perf_counting *counting; /* NULL while it is closed, or has nothing to count */
};

/* Start from `{ 0 }`. It must not move. */
struct likwid_counts {
	struct likwid_plan *plan;
	struct likwid_batch together;
	struct likwid_batch *turns; /* one for each set that has something to count */
	size_t turn_count;
};

/*
 * Chooses what to count where, and opens nothing. `how` gives the way of counting together. Unless
 * `takes_turns`, all CPUs count in that way.
 */
int likwid_counts_prepare(struct likwid_counts *counts, struct likwid_plan *plan,
			  const struct counting_request *how, bool takes_turns, struct error *err);
/* Starts those that count together. The turns are opened, but stay off the hardware. */
int likwid_counts_open(struct likwid_counts *counts, struct error *err);
void likwid_counts_close(struct likwid_counts *counts);
void likwid_counts_free(struct likwid_counts *counts);

/* Empties the values of the plan's counters. */
void likwid_counts_clear(struct likwid_counts *counts);
/*
 * Reads a batch, and adds to those values what it would have counted in so many `seconds`, so that
 * all counts of a formula cover the same time.
 */
void likwid_counts_take(struct likwid_counts *counts, struct likwid_batch *batch, double seconds,
			bool may_interrupt);
