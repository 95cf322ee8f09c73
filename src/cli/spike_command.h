/*
 * The command of --on-spike. It runs beside the measurement, on quietcore's own CPUs, with the
 * facts in its environment. A spike that comes while it still runs is only counted.
 */
#pragma once

#include "result/run.h"

/* Set `text`, or leave it NULL to run nothing, and zero the rest. */
struct spike_command {
	const char *text; /* for the shell */
	pid_t pid;	  /* 0 unless it runs */
	uint64_t runs, skipped, failures;
	char first_failure[96];
};

void spike_command_take_gap(struct spike_command *command, int cpu, const struct noise_gap *gap);
void spike_command_take_stall(struct spike_command *command, const struct noise_thread *thread,
			      const struct stall *stall);
/* Waits a moment for the last run, and adds a note on all of them. Returns 0 or -ENOMEM. */
int spike_command_finish(struct spike_command *command, struct result *result);
