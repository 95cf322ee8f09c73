/*
 * Stops a setup within a bounded time, whatever its parts do. What a hanging thread may still use
 * is kept until that thread ends, and all else is freed at once. For the main thread.
 */
#pragma once

#include "agent/schedule.h"

/*
 * Takes over the setup, and the schedule, which may be NULL. At a reload, the sinks of `next`
 * inherit the lines that wait; else it is NULL. False if a line was lost.
 */
bool retire_setup(struct setup *setup, struct schedule *schedule, const struct setup *next);
/* Frees what has ceased to hang. To be called now and then. */
void retire_sweep(void);
