/* Implements an interruptible sleep with an eventfd and a timerfd. */
#include "base/waiter.h"

#include <assert.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/duration.h"

int waiter_open(struct waiter *waiter, struct error *err)
{
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* poll's own timeout may be late by a thousandth of its length. */
	AUTO_CLOSE int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

	*waiter = (struct waiter)WAITER_CLOSED;
	if (wake_fd < 0 || timer_fd < 0)
		return error_system(err, errno, "cannot make a timer");
	*waiter = (struct waiter){ MOVE_FD(wake_fd), MOVE_FD(timer_fd) };
	return 0;
}

void waiter_close(struct waiter *waiter)
{
	close_fd(&waiter->wake_fd);
	close_fd(&waiter->timer_fd);
}

void waiter_wake(const struct waiter *waiter)
{
	eventfd_write(waiter->wake_fd, 1);
}

void waiter_clear(const struct waiter *waiter)
{
	eventfd_t count;

	eventfd_read(waiter->wake_fd, &count);
}

int waiter_wait(const struct waiter *waiter, uint64_t deadline_ns, struct pollfd *fds, size_t count)
{
	struct itimerspec timer = { .it_value = timespec_of(MAX(deadline_ns, 1)) };
	struct pollfd polled[2 + WAITER_FD_LIMIT] = { { waiter->wake_fd, POLLIN },
						      { waiter->timer_fd, POLLIN } };

	assert(count <= WAITER_FD_LIMIT);
	for (size_t i = 0; i < count; i++)
		polled[2 + i] = fds[i];
	if (timerfd_settime(waiter->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL) < 0 ||
	    TEMP_FAILURE_RETRY(poll(polled, 2 + count, -1)) < 0)
		return -errno;
	for (size_t i = 0; i < count; i++)
		fds[i] = polled[2 + i];
	if (polled[0].revents)
		return -EINTR;
	return polled[1].revents ? -ETIMEDOUT : 0;
}
