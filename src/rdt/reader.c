/* Runs rdt_read on a thread, on request, and detects a reading that hangs. */
#include "rdt/reader.h"

#include <signal.h>

#include "base/duration.h"
#include "base/thread.h"
#include "rdt/internal.h"

struct rdt_reader {
	struct rdt *rdt;
	struct thread thread;
	pthread_mutex_t lock;
	pthread_cond_t has_changed;
	bool is_asked, is_closing;
	clockid_t clock;      /* the thread's CPU time */
	struct timespec used; /* at the last rdt_reader_has_moved */
};

static void keep_off_quiet(const struct host *host)
{
	struct cpuset ours = { 0 };

	cpuset_get_affinity(0, &ours);
	if (!cpuset_overlaps(&ours, &host->quiet))
		return;

	struct cpuset rest = cpuset_minus(&ours, &host->quiet),
		      others = cpuset_minus(&host->online, &host->quiet);
	if (cpuset_set_affinity(0, &rest) < 0)
		cpuset_set_affinity(0, &others);
}

static void *serve(void *context)
{
	struct rdt_reader *reader = context;

	pthread_mutex_lock(&reader->lock);
	while (!reader->is_closing) {
		if (!reader->is_asked) {
			pthread_cond_wait(&reader->has_changed, &reader->lock);
			continue;
		}
		pthread_mutex_unlock(&reader->lock);
		keep_off_quiet(&reader->rdt->host);
		rdt_read(reader->rdt, true);
		notices_end_round(reader->rdt->request.notices);
		pthread_mutex_lock(&reader->lock);
		reader->is_asked = false;
		pthread_cond_broadcast(&reader->has_changed);
	}
	pthread_mutex_unlock(&reader->lock);
	rdt_close(reader->rdt);
	return NULL;
}

int rdt_reader_open(struct rdt_reader **out, const struct rdt_request *request, struct error *err)
{
	AUTO_FREE struct rdt_reader *reader = calloc(1, sizeof(*reader));
	AUTO(rdt_close) struct rdt *rdt = NULL;
	sigset_t every_signal, before;

	if (!reader)
		return error_no_memory(err);

	int rc = rdt_open(&rdt, request, err);
	if (rc < 0)
		return rc;
	*reader = (struct rdt_reader){ rdt, .lock = PTHREAD_MUTEX_INITIALIZER };
	thread_cond_init(&reader->has_changed);
	/* The thread blocks every signal, as signals belong to the program that has loaded us. */
	sigfillset(&every_signal);
	pthread_sigmask(SIG_BLOCK, &every_signal, &before);
	rc = thread_start(&reader->thread, "rdt", serve, reader, err);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (rc < 0)
		return rc;
	pthread_getcpuclockid(reader->thread.id, &reader->clock);
	rdt = NULL; /* the thread closes it */
	*out = MOVE(reader);
	return 0;
}

static void set_flag(struct rdt_reader *reader, bool *flag)
{
	pthread_mutex_lock(&reader->lock);
	*flag = true;
	pthread_mutex_unlock(&reader->lock);
	pthread_cond_broadcast(&reader->has_changed);
}

void rdt_reader_ask(struct rdt_reader *reader)
{
	set_flag(reader, &reader->is_asked);
}

const struct rdt *rdt_reader_await(struct rdt_reader *reader, uint64_t patience_ns)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + patience_ns);

	pthread_mutex_lock(&reader->lock);
	while (reader->is_asked &&
	       pthread_cond_timedwait(&reader->has_changed, &reader->lock, &deadline) == 0)
		continue;

	const struct rdt *rdt = reader->is_asked ? NULL : reader->rdt;
	pthread_mutex_unlock(&reader->lock);
	return rdt;
}

bool rdt_reader_has_moved(struct rdt_reader *reader)
{
	struct timespec before = reader->used;

	/* This fails once the thread has ended. */
	if (clock_gettime(reader->clock, &reader->used) < 0)
		return true;
	return reader->used.tv_sec != before.tv_sec || reader->used.tv_nsec != before.tv_nsec;
}

bool rdt_reader_close(struct rdt_reader *reader, uint64_t patience_ns)
{
	if (!reader)
		return true;
	set_flag(reader, &reader->is_closing);
	rdt_reader_has_moved(reader);
	while (!thread_join(&reader->thread, clock_ns(CLOCK_MONOTONIC) + patience_ns))
		if (!rdt_reader_has_moved(reader))
			return false;
	free(reader);
	return true;
}
