/*
 * The start of the wait of each runnable thread that may still turn out to be watched. Inside a PID
 * namespace, that is known only once the thread runs, and a cgroup can be joined at any time.
 * Start from `{ 0 }`.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct unmatched_waits {
	struct unmatched_wait *by_tid;
};

struct unmatched_waits_entry {
	uint64_t since_ns;
	int cpu;
};

/* The thread must not be in the table. Returns 0 or -ENOMEM. */
int unmatched_waits_add(struct unmatched_waits *waits, pid_t host_tid,
			struct unmatched_waits_entry entry);
/* Removes the thread, and returns its wait; all 0 if it was not there. */
struct unmatched_waits_entry unmatched_waits_take(struct unmatched_waits *waits, pid_t host_tid);
void unmatched_waits_free(struct unmatched_waits *waits);
