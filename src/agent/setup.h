/*
 * A setup is all the components that one configuration describes: collectors, receivers, the router
 * and sinks. It is loaded, opened and started in turn, on the main thread. A component with an
 * error is logged and skipped, so that the others still run.
 */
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
	/* Components that were skipped as wrong or misspelt. Unsupported types do not count. */
	size_t fault_count;
	struct buf skipped; /* a line for each component that does not run */

	/* For agent/shutdown.c, which frees each component that has ended and sets it to NULL. */
	struct thread *stoppers; /* one for each receiver */
	struct schedule *hanging_schedule;
	struct setup *next_hanging;
};

/*
 * Reads and checks the configuration, without starting anything or contacting any server. Fails if
 * the agent could not run with it. `running` is the setup to be replaced, or NULL.
 */
int setup_load(const struct agent_request *request, const struct setup *running, struct setup **out,
	       struct error *err);
/* Appends a line for each component that would run. */
void setup_describe(const struct setup *setup, struct buf *out);
/*
 * Appends a line for each metric or component that would be missing on this machine. It tries some
 * collectors, so the setup cannot be started afterwards. False if one hangs, so that the setup must
 * not be freed.
 */
bool setup_list_unsent(struct setup *setup, struct buf *out);
/*
 * Opens the files and sockets of the sinks and receivers, sharing those that `running` has. Skips
 * the components that fail, and fails if no sink or no source is left.
 */
int setup_open(struct setup *setup, const struct setup *running, struct error *err);
/*
 * Starts the sinks, the router and the receivers; agent/schedule.h starts the collectors. From this
 * call on threads may be running, so only shutdown_setup may free the setup.
 */
int setup_start(struct setup *setup, struct error *err);
/* The sink of that name, or NULL. */
struct sink *setup_find_sink(const struct setup *setup, const char *name);
/* Frees a receiver of a setup, together with its pipeline. Accepts NULL. */
void setup_free_receiver(struct receiver *receiver);
void setup_free(struct setup *setup);
DEFINE_AUTO(struct setup *, setup_free)
