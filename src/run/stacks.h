/* The stack table of a run, from opening it to the frames in the result. */
#pragma once

#include "noise/stream/engine.h"
#include "result/run.h"
#include "run/observers/gap_log.h"

/*
 * Opens the setup's table if stacks are wanted. The caller must be on the housekeeping CPUs, and no
 * source may be open yet. `active` is the engine with measuring threads, or NULL if it has no CPU.
 * A failure costs only the stacks, and the result gets its reason.
 */
void run_stacks_open(struct noise_setup *setup, const struct noise_engine *active, bool has_passive,
		     struct noise_result *result);

/* The table may be NULL in the rest of these. There are then no stacks. */

struct stack_names_source run_stacks_source(struct stack_table *table);
/* Keeps the held stacks from being forgotten, when the table says so. `log` may be NULL. */
void run_stacks_keep(const struct stack_names_source *source, struct noise_result *result,
		     struct gap_log *log);
/* Gives a result of this run its frames, as far as they are known by now. 0 or -ENOMEM. */
int run_stacks_name(struct stack_table *table, struct noise_result *result);
/* Waits for the names, and gives the run's result its frames and notes. 0 or -ENOMEM. */
int run_stacks_finish(struct stack_table *table, struct result *result);
