/*
 * Event sets and formulas in LIKWID's terms. A set gives names like PMC0 to events, and has metrics
 * that are formulas over those counters. A global metric is a formula over the sets' metrics.
 */
#pragma once

#include "agent/metric/expr.h"
#include "perf/likwid_events.h"
#include "perf/machine.h"

#define LIKWID_GLOBAL SIZE_MAX
#define LIKWID_INPUT_LIMIT 64

/* A count or a result on one CPU. What belongs to a core or a socket is on its first CPU. */
struct likwid_value {
	const char *absent; /* why there is none, or NULL */
	double number;
	double running; /* the least share of the time for which one of its counters ran */
};

struct likwid_counter {
	char *name;
	const char *event_name;
	size_t set;
	bool is_named_by_event; /* in a ready-made group, a formula names the event itself */

	/* likwid_resolve sets the rest. */
	struct error problem; /* why it cannot be counted; empty if it can */
	struct likwid_spelling spelling;
	bool is_always_zero; /* MERGE, or a memory channel whose count is in the first channel's */
	bool is_needed;	     /* by a metric that can be computed */
	enum topology_level scope; /* hwthread, core, socket or node */
	struct likwid_value *values;

	struct cpuset spared_cpus; /* the quiet ones on which likwid_counts_prepare leaves it out */
};

struct likwid_metric {
	const char *name, *unit;
	size_t set; /* or LIKWID_GLOBAL */
	enum topology_level level;
	bool is_published;
	bool is_of_first_cpu;	/* it sees the counts of its object's first CPU, not their sums */
	bool has_total[LEVELS]; /* its results are also summed for these levels */
	struct error fault;	/* what is wrong with its definition; empty if nothing is */

	struct expr *expr;
	size_t inputs[LIKWID_INPUT_LIMIT]; /* among the counters, or the metrics if it is global */
	size_t input_count;
	bool uses_clock;

	/* likwid_resolve sets the rest. */
	struct error problem; /* why it cannot be computed on this machine; empty if it can */
	struct likwid_value *values;
};

/* What a formula reads. */
struct likwid_variables {
	double seconds, inverse_clock;
	double inputs[LIKWID_INPUT_LIMIT];
};

/* Start from `{ 0 }`. The texts that are passed in must outlive it. */
struct likwid_plan {
	struct likwid_counter *counters;
	struct likwid_metric *metrics;
	size_t counter_count, metric_count, set_count;
	bool has_zero_for_invalid; /* a result that is no finite number becomes 0 */

	/* likwid_resolve sets the rest. */
	const struct machine *machine;
	struct cpuset cpus;
	int *first_cpus[LEVELS]; /* for each CPU, the first one of its object, or -1 */
	double inverse_clock;
};

int likwid_add_counter(struct likwid_plan *plan, size_t set, const char *name,
		       const char *event_name);
/*
 * Adds a copy of `metric`, and compiles its formula unless it has a `fault`. A wrong formula
 * becomes its `fault`. With `names_events`, the formula's variables are names of events.
 */
int likwid_add_metric(struct likwid_plan *plan, const struct likwid_metric *metric,
		      const char *formula, bool names_events);
/* The last metric of that name, or NULL. */
const struct likwid_metric *likwid_find_metric(const struct likwid_plan *plan, const char *name);

/*
 * Works out what can be counted and computed on `cpus` of this machine, which must outlive the
 * plan. It may be called again when the machine has changed. It is in resolve.c.
 */
int likwid_resolve(struct likwid_plan *plan, const struct machine *machine,
		   const struct cpuset *cpus, struct error *err);
void likwid_plan_free(struct likwid_plan *plan);
