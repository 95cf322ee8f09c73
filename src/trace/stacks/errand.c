/* Hands tasks to a thread, and replaces the thread if it hangs. */
#include "trace/stacks/errand.h"

#include "base/duration.h"
#include "base/thread.h"

#define HUNG_LIMIT 8

struct errand_runner {
	struct thread thread;
	pthread_mutex_t lock;
	pthread_cond_t has_changed;
	const struct errand_ops *ops;
	void *task; /* NULL once it has run */
	bool must_end;
	bool is_left_behind; /* and so it frees itself */
};

/* It counts for the whole program, as the threads outlive whoever started them. */
static _Atomic int hung_count;

static void runner_free(struct errand_runner *runner)
{
	pthread_cond_destroy(&runner->has_changed);
	pthread_mutex_destroy(&runner->lock);
	free(runner);
}

static void *serve(void *context)
{
	struct errand_runner *runner = context;

	pthread_mutex_lock(&runner->lock);
	while (!runner->must_end) {
		if (!runner->task) {
			pthread_cond_wait(&runner->has_changed, &runner->lock);
			continue;
		}
		pthread_mutex_unlock(&runner->lock);
		runner->ops->run(runner->task);
		pthread_mutex_lock(&runner->lock);
		if (!runner->is_left_behind)
			runner->task = NULL;
		pthread_cond_signal(&runner->has_changed);
	}

	bool is_left_behind = runner->is_left_behind;
	pthread_mutex_unlock(&runner->lock);
	if (is_left_behind) {
		runner->ops->discard(runner->task);
		runner_free(runner);
		hung_count--;
	}
	return NULL;
}

static int start_runner(struct errands *errands)
{
	if (hung_count >= HUNG_LIMIT)
		return -ETIMEDOUT;

	struct errand_runner *runner = calloc(1, sizeof(*runner));
	struct error ignored;

	if (!runner)
		return -ENOMEM;
	pthread_mutex_init(&runner->lock, NULL);
	thread_cond_init(&runner->has_changed);

	int rc = thread_start(&runner->thread, "files", serve, runner, &ignored);
	if (rc < 0)
		runner_free(runner);
	else
		errands->runner = runner;
	return rc;
}

int errand_run(struct errands *errands, const struct errand_ops *ops, void *task)
{
	int rc = errands->runner ? 0 : start_runner(errands);

	if (rc < 0) {
		ops->discard(task);
		return rc;
	}

	struct errand_runner *runner = errands->runner;
	struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + errands->wait_ns);

	pthread_mutex_lock(&runner->lock);
	runner->ops = ops;
	runner->task = task;
	pthread_cond_signal(&runner->has_changed);
	while (runner->task &&
	       pthread_cond_timedwait(&runner->has_changed, &runner->lock, &deadline) == 0)
		continue;
	if (runner->task) {
		runner->must_end = runner->is_left_behind = true;
		pthread_detach(runner->thread.id);
		errands->runner = NULL;
		hung_count++;
		rc = -ETIMEDOUT;
	}
	pthread_mutex_unlock(&runner->lock);
	return rc;
}

void errands_free(struct errands *errands)
{
	struct errand_runner *runner = MOVE(errands->runner);

	if (!runner)
		return;
	pthread_mutex_lock(&runner->lock);
	runner->must_end = true;
	pthread_cond_signal(&runner->has_changed);
	pthread_mutex_unlock(&runner->lock);
	pthread_join(runner->thread.id, NULL);
	runner_free(runner);
}
