/* A thread that is joined with a deadline, because it may hang for good, as on a dead mount. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct thread {
	pthread_t id;
	bool is_running;
};

/* The thread gets the name "qc-" followed by `name`. */
int thread_start(struct thread *thread, const char *name, void *(*run)(void *context),
		 void *context, struct error *err);
/* The same, for a thread that must never be the one to take a signal. */
int thread_start_without_signals(struct thread *thread, const char *name,
				 void *(*run)(void *context), void *context, struct error *err);
/* True if the thread has ended by `deadline_ns` on the monotonic clock, or was never started. */
bool thread_join(struct thread *thread, uint64_t deadline_ns);
/* Makes a condition variable whose timed waits are on the monotonic clock. */
void thread_cond_init(pthread_cond_t *condition);
