/* Undoes what a killed run left in tracefs: at once from a clean-up process, or in the next run. */
#pragma once

#include <sys/types.h>

#include "host/tasks.h"
#include "host/tracefs.h"

/*
 * Removes our instances that no run holds, and restores the osnoise settings that their runs
 * changed. Returns false if some must stay because another program has them open; `left` then names
 * them.
 */
bool tracefs_cleanup(const struct tracefs *tracefs, const struct task_view *tasks,
		     struct buf *left);

/* A process, named qc-cleanup, that runs tracefs_cleanup once ours has ended in any way. */
struct cleanup_process {
	pid_t pid; /* 0 if there is none */
	int pipe_fd;
};

int cleanup_process_start(struct cleanup_process *cleanup, const struct tracefs *tracefs,
			  const struct task_view *tasks, struct error *err);
/* Ends the process, once nothing is left to clean up. Accepts a zeroed one. */
void cleanup_process_stop(struct cleanup_process *cleanup);
