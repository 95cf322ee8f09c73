/*
 * Ends a wait of the calling thread inside a library that sets no limit on it. From the deadline
 * on, or once the wait is cancelled, a signal makes each blocking system call fail with EINTR.
 */
#pragma once

#include <stdatomic.h>

#include "base/thread.h"

/* Set the first group of members, and leave the rest zero. */
struct watchdog {
	uint64_t deadline_ns; /* on the monotonic clock */
	const atomic_bool *is_cancelled;
	/* For a wait that no signal ends, as on a condition variable. May be NULL. */
	void (*wake)(void *context);
	void *context;

	pthread_t guarded;
	struct thread thread;
	pthread_mutex_t lock;
	pthread_cond_t ends;
	bool has_ended, has_fired;
};

int watchdog_start(struct watchdog *watchdog, struct error *err);
/* Returns whether it has interrupted the thread. No signal comes after this. */
bool watchdog_stop(struct watchdog *watchdog);
