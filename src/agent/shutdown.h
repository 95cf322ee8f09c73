/*
 * Stops a setup within a bounded time, even if a component hangs. Whatever a hanging thread may
 * still use is kept until that thread ends, and the rest is freed at once. For the main thread.
 */
#pragma once

#include "agent/schedule.h"

/* Starts zeroed. */
struct shutdown {
	struct setup *hanging; /* the list of stopped setups that still have a thread */
};

/*
 * Stops and takes ownership of the setup and its schedule, which may be NULL. At a reload, `next`
 * inherits the collectors' state and the unsent lines; otherwise it is NULL. Returns false if a
 * sink has lost a line.
 */
bool shutdown_setup(struct shutdown *shutdown, struct setup *setup, struct schedule *schedule,
		    const struct setup *next);
/* Frees the components whose threads have ended since. Call it every few seconds. */
void shutdown_reap(struct shutdown *shutdown);
