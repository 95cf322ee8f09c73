/* The kernel functions in a result: their names, and what the well-known ones are for. */
#pragma once

#include "result/noise.h"

enum kernel_function_purpose {
	PURPOSE_OTHER,
	PURPOSE_TICK,
	PURPOSE_TLB,
	PURPOSE_SLEEPER, /* a timer that wakes a thread */
	PURPOSE_WAKEUP,	 /* an IPI that wakes a thread */
	PURPOSE_RPS,
	PURPOSE_RCU,
	PURPOSE_WATCHDOG,
	PURPOSE_CLOCK_WATCHDOG,
	PURPOSE_MACHINE_CHECK,
	PURPOSE_MULTIPLEXING, /* of perf's counters */
	PURPOSE_DEADLINE,     /* the timer of SCHED_DEADLINE threads and of the fair server */
	PURPOSES,
};

/* PURPOSE_OTHER for a function that is not well known. */
enum kernel_function_purpose kernel_function_purpose(const char *name);

/*
 * Replaces addresses with names, and writes each cause's summary. A function that cannot be named
 * is left out. `*unnamed` says that there were functions, and none could be named. Returns 0 or
 * -ENOMEM.
 */
int kernel_functions_name(struct noise_result *result, const char *root, bool *unnamed);
