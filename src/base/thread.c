/* Starts named threads, and joins them with a deadline. */
#include "base/thread.h"

#include <signal.h>

#include "base/duration.h"

#define STACK_BYTES (2U << 20)

int thread_start(struct thread *thread, const char *name, void *(*run)(void *context),
		 void *context, struct error *err)
{
	pthread_attr_t attributes;
	char short_name[16];

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);

	int code = pthread_create(&thread->id, &attributes, run, context);
	pthread_attr_destroy(&attributes);
	if (code)
		return error_system(err, code, "cannot start a thread");
	thread->is_running = true;
	STR_FORMAT(short_name, "qc-%s", name);
	pthread_setname_np(thread->id, short_name);
	return 0;
}

int thread_start_without_signals(struct thread *thread, const char *name,
				 void *(*run)(void *context), void *context, struct error *err)
{
	sigset_t every_signal, before;

	sigfillset(&every_signal);
	pthread_sigmask(SIG_SETMASK, &every_signal, &before);
	int rc = thread_start(thread, name, run, context, err);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return rc;
}

/* glibc has a join on the monotonic clock only since 2.31, and the sanitizers do not know it. */
bool thread_join(struct thread *thread, uint64_t deadline_ns)
{
	while (thread->is_running) {
		struct timespec soon = timespec_of(clock_ns(CLOCK_REALTIME) + 20 * NS_PER_MS);

		thread->is_running = pthread_timedjoin_np(thread->id, NULL, &soon) != 0;
		if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
			break;
	}
	return !thread->is_running;
}

void thread_cond_init(pthread_cond_t *condition)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &monotonic);
	pthread_condattr_destroy(&monotonic);
}
