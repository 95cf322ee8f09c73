/* A thread that interrupts another one with a signal. */

#include "agent/delivery/watchdog.h"

#include <signal.h>

#include "base/duration.h"

#define POLL_NS (50 * NS_PER_MS)
/* This signal is ignored by default, and nothing else in the agent uses it. */
#define INTERRUPTION SIGURG

static void do_nothing(UNUSED int number)
{
}

/* The signal is repeated, as one may come between two system calls. */
static void *run_watchdog(void *context)
{
	struct watchdog *watchdog = context;

	pthread_mutex_lock(&watchdog->lock);
	while (!watchdog->has_ended) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		struct timespec next = timespec_of(now_ns + POLL_NS);

		if (now_ns >= watchdog->deadline_ns || *watchdog->is_cancelled) {
			pthread_kill(watchdog->guarded, INTERRUPTION);
			if (watchdog->wake && !watchdog->has_fired)
				watchdog->wake(watchdog->context);
			watchdog->has_fired = true;
		}
		pthread_cond_timedwait(&watchdog->ends, &watchdog->lock, &next);
	}
	pthread_mutex_unlock(&watchdog->lock);
	return NULL;
}

int watchdog_start(struct watchdog *watchdog, struct error *err)
{
	sigset_t signals;

	/* SA_RESTART is left out, so that the interrupted call returns. */
	sigaction(INTERRUPTION, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, INTERRUPTION);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

	watchdog->guarded = pthread_self();
	watchdog->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	thread_cond_init(&watchdog->ends);
	return thread_start(&watchdog->thread, "watchdog", run_watchdog, watchdog, err);
}

bool watchdog_stop(struct watchdog *watchdog)
{
	pthread_mutex_lock(&watchdog->lock);
	watchdog->has_ended = true;
	pthread_cond_signal(&watchdog->ends);
	pthread_mutex_unlock(&watchdog->lock);
	thread_join(&watchdog->thread, UINT64_MAX);
	pthread_cond_destroy(&watchdog->ends);
	return watchdog->has_fired;
}
