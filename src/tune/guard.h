/* A process, named qc-cleanup, that undoes a trial once ours has ended in any way. */
#pragma once

#include "tune/journal.h"

struct tune_guard {
	pid_t pid; /* 0 if there is none */
	int socket_fd;
};

/* The process shares the journal's lock, so no other `tune` can come between. */
int tune_guard_start(struct tune_guard *guard, struct host *host, struct tune_journal *journal,
		     struct error *err);
/* Ends the process, once nothing is left to undo. Accepts a zeroed one. */
void tune_guard_stop(struct tune_guard *guard);
