/* The process that runs one CPU's loop, and the memory that it shares with the reader. */
#pragma once

#include "noise/engines/probe/loop.h"
#include "noise/stream/engine.h"

struct probe_process {
	struct measurer_process measurer;
	struct probe_shared *shared;
};

/* As measurer_process_start. */
int probe_process_start(struct probe_process *process, const struct noise_setup *setup, int cpu,
			const struct probe_settings *settings, struct error *err);
/* After a kill: waits for the exit until `deadline_ns` on NOISE_CLOCK, and frees the memory. */
void probe_process_reap(struct probe_process *process, uint64_t deadline_ns);
