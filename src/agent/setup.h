/* All the parts that a configuration describes. A part that is wrong is named, and left out. */
#pragma once

#include "agent/receivers/receiver.h"
#include "agent/router.h"

struct setup {
	struct layout layout;
	struct router router;
	struct pipeline *aggregates_pipeline;
	struct collector **collectors;
	size_t collector_count;
	struct receiver **receivers;
	size_t receiver_count;
	size_t fault_count; /* parts that are left out as wrong or misspelt, and not as lacking */

	/* Once it is told to stop. A part that has ended is then freed, and becomes NULL. */
	struct thread *stoppers; /* one for each receiver */
	struct schedule *hanging_schedule;
	struct setup *next_retired;
};

/* Starts nothing, and contacts nobody. Fails if the agent could not run with it. */
int setup_load(const char *path, const char *root, struct setup **out, struct error *err);
/* What would run, a line each. */
void setup_describe(const struct setup *setup, struct buf *out);
/*
 * Opens the sinks and receivers, leaves out those that fail, and fails if no sink is left. `before`
 * is the running setup, or NULL; it also fails if a part of that would be left out for a fault.
 */
int setup_open(struct setup *setup, const struct setup *before, struct error *err);
/* The sink of that name, or NULL. Accepts NULL. */
struct sink *setup_find_sink(const struct setup *setup, const char *name);
void setup_free(struct setup *setup);
DEFINE_AUTO(struct setup *, setup_free)
