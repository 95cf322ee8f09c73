/* Undoing what a killed run left in tracefs: by a watcher at once, or else by the next run. */
#pragma once

#include <sys/types.h>

#include "host/tasks.h"
#include "host/tracefs.h"

/*
 * Removes our instances that no run holds, and puts back the osnoise settings that theirs changed.
 * False if some must stay because another program has them open; `left` then names them.
 */
bool tracefs_cleanup(const struct tracefs *tracefs, const struct task_view *tasks,
		     struct buf *left);

/* A process that clears the leftovers, as soon as it can, when this one has ended in any way. */
struct cleanup_process {
	pid_t pid; /* 0 if there is none */
	int pipe_fd;
};

int cleanup_process_start(struct cleanup_process *cleanup, const struct tracefs *tracefs,
			  const struct task_view *tasks, struct error *err);
/* Call it once all is cleaned up. Accepts a zeroed one. */
void cleanup_process_stop(struct cleanup_process *cleanup);
