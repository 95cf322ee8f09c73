/* Runs programs side by side for their output, and kills those that take too long. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/waiter.h"

#define COMMAND_OUTPUT_LIMIT (16U << 20)

/* One program to run. The caller sets `words`, zeroes the rest, and frees `output` afterwards. */
struct command_job {
	const char *const *words;
	struct buf output;  /* if the program failed, only its complete lines */
	struct error fault; /* how the program failed, or empty */
	pid_t pid;
	int fd;
};

/* Returns early if the waiter is woken. Whatever a program leaves in its group is killed. */
void jobs_run(struct command_job *jobs, size_t count, uint64_t timeout_ns,
	      const struct waiter *waiter);
