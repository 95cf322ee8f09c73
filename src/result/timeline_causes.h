/*
 * The leaders of a CPU's timeline steps, in the form that a result file stores: each cause once,
 * with the steps whose longest gap it led.
 */
#pragma once

#include "result/noise.h"

struct timeline_causes_step {
	uint64_t index; /* in the CPU's timeline */
};

struct timeline_causes_entry {
	struct cause_id id;
	struct timeline_causes_step *steps;
	size_t step_count;
};

struct timeline_causes {
	struct timeline_causes_entry *entries;
	size_t count;
};

#define AUTO_TIMELINE_CAUSES __attribute__((cleanup(timeline_causes_free)))
void timeline_causes_free(struct timeline_causes *causes);

/* Groups the CPU's steps by their leaders. Returns -ENOMEM or 0. */
int timeline_causes_collect(const struct noise_cpu *cpu, struct timeline_causes *out);
/*
 * Sets the leaders of the CPU's steps. A step that `causes` does not list gets a leader only if
 * its longest gap is among the gaps that the CPU has kept.
 */
int timeline_causes_apply(const struct timeline_causes *causes, struct noise_cpu *cpu,
			  struct error *err);
