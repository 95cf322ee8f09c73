/* The keys of a result file. docs/results.md describes each. */
#pragma once

#include "result/run.h"
#include "result/schema.h"

extern const struct schema_field result_fields[];

/* Lists each of the CPU's measured values as absent, for the reason that it was not measured. */
int result_mark_not_measured(struct noise_cpu *cpu);
