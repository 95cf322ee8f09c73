/*
 * The measuring thread of one CPU. It is a process of its own. In the reader's address space, every
 * munmap of the reader would send it a TLB shootdown, and a starved thread would keep the whole
 * program from exiting.
 */
#pragma once

#include "noise/engines/probe/loop.h"
#include "noise/stream/engine.h"

struct probe_process {
	pid_t pid; /* 0 if there is none */
	struct probe_shared *shared;
	bool left_our_cgroup;
};

/*
 * Starts a probe, pinned and at its priority, but asleep until probe_process_release. -EXDEV means
 * that only this CPU is out of reach, for the reason in `err`.
 */
int probe_process_start(struct probe_process *process, const struct noise_setup *setup, int cpu,
			const struct probe_settings *settings, struct error *err);
void probe_process_release(struct probe_process *process);

/* Kills the probe, and moves it to the housekeeping CPUs so that it can exit even if starved. */
void probe_process_kill(struct probe_process *process, const struct noise_setup *setup);
/* After a kill: waits for the exit until `deadline_ns` on NOISE_CLOCK, and frees the memory. */
void probe_process_reap(struct probe_process *process, uint64_t deadline_ns);
