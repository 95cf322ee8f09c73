/*
 * Starts the command of `why -- COMMAND`. It is forked early, so that it inherits the affinity and
 * priority that quietcore was started with, and it waits to exec until tracing has begun.
 */
#pragma once

#include <sys/types.h>

#include "base/cpuset.h"

#define LAUNCH_NONE      \
	{                \
		.fd = -1 \
	}

struct launch {
	char **words;
	pid_t pid;   /* 0 once it is reaped */
	int fd;	     /* the child waits for a byte on this, and sends an errno if exec fails */
	int failure; /* that errno, once launch_has_ended has returned true */
	bool is_released;
};

/* Call this after signals_hold. The command is pinned to `cpus`, unless that is empty. */
int launch_prepare(struct launch *launch, char **words, const struct cpuset *cpus,
		   struct error *err);
/* Lets the command exec. */
void launch_release(struct launch *launch);
bool launch_has_ended(struct launch *launch);
/* Passes on the signal that ended the run, unless the terminal sent it to the command too. */
void launch_pass_signal(const struct launch *launch);
/*
 * Waits for the command, and passes signals on to it. Returns the status that a shell would give.
 * A command that was never released is killed, and counts as 0, as does LAUNCH_NONE.
 */
int launch_finish(struct launch *launch);
