/*
 * A real-time probe learns from the trace that it keeps a program waiting, and gives way. Where it
 * cannot, for want of tracing or with the tracer engine, this looks for such a program in /proc.
 */
#pragma once

#include "noise/stream/engine.h"

/* Start from `{ 0 }`, with which it does nothing. */
struct starvation_check {
	const struct noise_setup *setup;
	const struct cpuset *probed;
	uint64_t due_ns;
};

/* Call it once the engine is open. Fails if a patrol is needed, and /proc hides threads from it. */
int starvation_check_start(struct starvation_check *check, const struct noise_setup *setup,
			   const struct cpu_queues *queues, struct error *err);
/* Ends the run, by writing the result's `spoilt`, if it finds a thread that is being starved. */
void starvation_check_poll(struct starvation_check *check, struct noise_result *result);
