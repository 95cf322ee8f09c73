/*
 * A real-time probe learns from the trace that it keeps a program waiting, and yields the CPU. That
 * is not possible without tracing, or with the tracer engine. Then this check looks in /proc for
 * such a program.
 */
#pragma once

#include "noise/stream/engine.h"

/* Start from `{ 0 }`, with which it does nothing. */
struct starvation_check {
	const struct noise_setup *setup;
	const struct cpuset *probed;
	uint64_t due_ns;
};

/* Call it once the engine is open. Fails if the check is needed, and /proc hides threads. */
int starvation_check_start(struct starvation_check *check, const struct noise_setup *setup,
			   const struct cpu_queues *queues, struct error *err);
/* If a thread is being starved, this ends the run by writing the result's `abort_reason`. */
void starvation_check_poll(struct starvation_check *check, struct noise_result *result);
