/* The stacks in a result: from the ids that they have while measuring to their frames. */
#pragma once

#include "result/noise.h"

/* What the ids mean. In a run these lead to trace/stacks/table.h, which describes them. */
struct stack_names_source {
	uint32_t (*keep)(void *context, uint32_t id);
	int (*frames)(void *context, uint32_t id, struct frames *out);
	void *context;
};

/* Passes the ids of a gap to `keep`, and holds those that it returns. */
void stack_names_keep_gap(struct noise_gap *gap, const struct stack_names_source *source);
/* The same for a stall, and for all stalls of a thread. */
void stack_names_keep_stall(struct stall *stall, const struct stack_names_source *source);
void stack_names_keep_stalls(struct stall_summary *summary,
			     const struct stack_names_source *source);
/* The same for a whole result. It sums the stacks of a cause that have proved equal. */
void stack_names_keep(struct noise_result *result, const struct stack_names_source *source);
/*
 * Gives the causes' stacks their frames, weights and order, and fills `gap_stacks`. A stack without
 * frames is left out. Call it once, before kernel_functions_name. Returns 0 or -ENOMEM.
 */
int stack_names_resolve(struct noise_result *result, const struct stack_names_source *source);
