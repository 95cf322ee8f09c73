/* Another program, run without a shell, in the C locale and in a process group of its own. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

#define CHILD_FD_LIMIT 6

struct child_request {
	const char *const *words; /* the first is looked up in PATH; NULL ends them */
	int fds[CHILD_FD_LIMIT];  /* what it gets as 0, 1, 2 and so on; -1 is /dev/null */
	size_t fd_count;
	bool passes_capabilities; /* those that we kept on giving up root */
};

/* The child is killed if the calling thread ends. */
int child_start(const struct child_request *request, pid_t *out, struct error *err);
bool child_has_ended(pid_t pid);
/* Waits up to `limit_ns` for the child to end, and does not reap it. */
void child_await(pid_t pid, uint64_t limit_ns);
/*
 * Kills the child's process group and reaps the child. Returns its exit status, or -1 if it has
 * none. Unless `how` is NULL, it gets words such as "ended with status 1".
 */
int child_stop(pid_t pid, struct error *how);

struct child_task {
	const char *const *words;
	uint64_t limit_ns;
	struct buf *output;   /* gets its standard output; may be NULL */
	bool stops_at_signal; /* one of those that signals_hold has blocked */
};

/*
 * Runs a program to its end. Unless its status is 0, the error has the last line of its standard
 * error. Returns -EINTR if a signal has stopped it.
 */
int child_run(const struct child_task *task, struct error *err);
