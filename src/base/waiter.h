/* A thread's sleep, which ends at an exact time, or when another thread wakes it. */
#pragma once

#include <poll.h>

#include "base/error.h"

#define WAITER_CLOSED  \
	{              \
		-1, -1 \
	}
#define WAITER_FD_LIMIT 4

struct waiter {
	int wake_fd, timer_fd;
};

int waiter_open(struct waiter *waiter, struct error *err);
void waiter_close(struct waiter *waiter);

/* After waiter_wake, every wait ends at once until the sleeper calls waiter_clear. */
void waiter_wake(const struct waiter *waiter);
void waiter_clear(const struct waiter *waiter);

/*
 * Waits until one of `fds` is ready (0), the monotonic clock reaches the deadline (-ETIMEDOUT) or
 * the waiter is woken (-EINTR).
 */
int waiter_wait(const struct waiter *waiter, uint64_t deadline_ns, struct pollfd *fds,
		size_t count);
