/* Computes a plan's metrics from its counters' values. */
#pragma once

#include "agent/collectors/likwid/plan.h"

/* The reason of a result that is no finite number, as an idle CPU's instructions per cycle. */
extern const char likwid_invalid[];

/* Sets the values of each metric that has no problem. The counts cover so many `seconds`. */
void likwid_evaluate(struct likwid_plan *plan, double seconds);
/* The first CPU of each object of `level` that has some of the plan's CPUs. */
struct cpuset likwid_objects(const struct likwid_plan *plan, enum topology_level level);
/* The sum of the metric's results over the object of `level` that starts at `first_cpu`. */
struct likwid_value likwid_total(const struct likwid_plan *plan, const struct likwid_metric *metric,
				 enum topology_level level, int first_cpu);
