/*
 * Since when each runnable thread has been waiting, of those that may yet turn out to be watched.
 * Start from `{ 0 }`.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct strangers {
	struct stranger *by_tid;
};

/* The thread must not be there. False if memory ran out. */
bool strangers_add(struct strangers *all, pid_t host_tid, uint64_t since_ns);
/* Removes the thread, and returns its time; 0 if it was not there. */
uint64_t strangers_take(struct strangers *all, pid_t host_tid);
void strangers_free(struct strangers *all);
