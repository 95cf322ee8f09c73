/* The keys of a result file. docs/results.md describes each. */
#pragma once

#include "result/run.h"
#include "result/schema.h"

extern const struct schema_field result_fields[];

/* For a CPU that was not measured: lists each of its values as absent, with that same reason. */
int result_mark_not_measured(struct noise_cpu *cpu);
