/* Queues samples for the thread that names them, and hands out their ids. */
#include "trace/stacks/table.h"

#include <sched.h>
#include <string.h>
#include <utlist.h>

#include "base/duration.h"
#include "base/thread.h"
#include "trace/stacks/limit_note.h"
#include "trace/stacks/namer.h"
#include "trace/stacks/secret.h"
#include "trace/stacks/store.h"

#define QUEUE_LIMIT 1024
/* How long, in each poll, the caller may wait to learn that its stacks are known ones. */
#define POLL_WAIT_NS (2 * NS_PER_MS)
#define CLOSE_WAIT_NS (20 * NS_PER_MS)
#define KEEP_EVERY (STACK_STORE_LIMIT / 8)
#define NOTE_SIZE 320

struct job {
	struct job *prev, *next;
	uint32_t id;
	struct stack_table_sample sample;
	uint64_t kernel[STACK_TABLE_KERNEL_DEPTH];
	char user_stack[STACK_TABLE_USER_BYTES];
};

struct stack_table {
	struct thread thread;
	struct stack_namer *namer;

	/* Only the caller uses these. */
	uint64_t wait_left_ns;
	uint32_t last_id;
	size_t unsettled; /* how many stacks the last wait for names has left without */
	char *note;

	pthread_mutex_t lock; /* for the rest; never held while a file is read */
	pthread_cond_t has_work, has_progressed;
	struct job *jobs;   /* room for a full queue, which is used from its start */
	struct job *spares; /* those that were used before, and are free again */
	struct job *queue;  /* the first is being named */
	size_t queued;
	uint32_t awaited_id, answer; /* the caller waits for the stack with this id */
	struct stack_store store;
	size_t ids_since_keep;
	bool has_new_aliases, must_follow, is_closed;
	int owners; /* of the caller and the thread, the last one frees the table */

	_Atomic uint64_t skipped;
	_Atomic unsigned limits;
};

/* NULL if the queue is full. */
static struct job *job_new(struct stack_table *table, const struct stack_table_sample *sample)
{
	size_t size =
		sample->has_user_part ? MIN(sample->user_stack_size, STACK_TABLE_USER_BYTES) : 0;
	struct job *job = table->spares;

	if (table->queued == QUEUE_LIMIT)
		return NULL;
	if (job)
		LL_DELETE(table->spares, job);
	else
		job = &table->jobs[table->queued];
	job->sample = *sample;
	job->sample.kernel = job->kernel;
	job->sample.kernel_count = MIN(sample->kernel_count, ARRAY_SIZE(job->kernel));
	job->sample.user_stack = job->user_stack;
	job->sample.user_stack_size = size;
	if (sample->kernel_count)
		memcpy(job->kernel, sample->kernel, job->sample.kernel_count * sizeof(uint64_t));
	if (size)
		memcpy(job->user_stack, sample->user_stack, size);
	return job;
}

static void drop_first_job(struct stack_table *table)
{
	struct job *job = table->queue;

	DL_DELETE(table->queue, job);
	table->queued--;
	explicit_bzero(job, offsetof(struct job, user_stack) + job->sample.user_stack_size);
	LL_PREPEND(table->spares, job);
}

static void table_free(struct stack_table *table)
{
	secret_unmap(table->jobs, QUEUE_LIMIT * sizeof(*table->jobs));
	stack_namer_free(table->namer);
	stack_store_free(&table->store);
	pthread_cond_destroy(&table->has_work);
	pthread_cond_destroy(&table->has_progressed);
	pthread_mutex_destroy(&table->lock);
	free(table->note);
	free(table);
}

static void unlock_and_let_go(struct stack_table *table)
{
	bool is_last = --table->owners == 0;

	pthread_mutex_unlock(&table->lock);
	if (is_last)
		table_free(table);
}

/* Returns false once the deadline has passed. */
static bool wait_until(struct stack_table *table, pthread_cond_t *condition, uint64_t deadline_ns)
{
	struct timespec deadline = timespec_of(deadline_ns);

	return pthread_cond_timedwait(condition, &table->lock, &deadline) == 0;
}

static void name_first_job(struct stack_table *table, struct buf *names)
{
	const struct job *job = table->queue;
	uint32_t id = 0;

	pthread_mutex_unlock(&table->lock);
	buf_clear(names);
	size_t kernel_count = stack_namer_name(table->namer, &job->sample, names);
	table->limits = stack_namer_limits(table->namer);
	pthread_mutex_lock(&table->lock);

	if (names->length && !names->failed)
		id = stack_store_add(&table->store, job->id, names, kernel_count);
	if (!id && (names->length || names->failed))
		table->skipped++;

	bool is_awaited = table->awaited_id == job->id;
	if (is_awaited) {
		table->answer = id;
		table->awaited_id = 0;
	} else if (id != job->id) {
		stack_store_alias(&table->store, job->id, id);
		table->has_new_aliases = true;
	}
	table->ids_since_keep += !is_awaited || id == job->id;
	drop_first_job(table);
	pthread_cond_signal(&table->has_progressed);
}

/* Returns when to follow again, or 0 if the caller's polls will say so. */
static uint64_t follow(struct stack_table *table)
{
	table->must_follow = false;
	pthread_mutex_unlock(&table->lock);
	uint64_t soon_ns = stack_namer_follow(table->namer);
	pthread_mutex_lock(&table->lock);
	return soon_ns ? clock_ns(CLOCK_MONOTONIC) + soon_ns : 0;
}

static void *serve(void *context)
{
	struct stack_table *table = context;
	AUTO_BUF struct buf names = { 0 };
	uint64_t follow_ns = 0;

	/* Reading a large file must not hold off a reader of real-time priority. */
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	pthread_mutex_lock(&table->lock);
	while (!table->is_closed) {
		if (table->must_follow)
			follow_ns = follow(table);
		else if (table->queue)
			name_first_job(table, &names);
		else if (!follow_ns)
			pthread_cond_wait(&table->has_work, &table->lock);
		else if (!wait_until(table, &table->has_work, follow_ns))
			table->must_follow = true;
	}
	unlock_and_let_go(table);
	return NULL;
}

/* The thread may be starved while it holds the lock, and then needs the caller's priority. */
static void init_lock(pthread_mutex_t *lock)
{
	pthread_mutexattr_t inheriting;

	pthread_mutexattr_init(&inheriting);
	pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
	if (pthread_mutex_init(lock, &inheriting))
		pthread_mutex_init(lock, NULL);
	pthread_mutexattr_destroy(&inheriting);
}

int stack_table_open(const struct host *host, const struct task_view *tasks,
		     struct stack_table **out, struct error *err)
{
	struct stack_table *table = calloc(1, sizeof(*table));

	if (!table)
		return error_no_memory(err);
	init_lock(&table->lock);
	thread_cond_init(&table->has_work);
	thread_cond_init(&table->has_progressed);
	table->owners = 2;
	table->wait_left_ns = POLL_WAIT_NS;
	table->note = malloc(NOTE_SIZE);
	table->jobs = secret_map(QUEUE_LIMIT * sizeof(*table->jobs));
	table->namer = stack_namer_new(host, tasks);

	int rc = table->note && table->jobs && table->namer
			 ? thread_start_without_signals(&table->thread, "stacks", serve, table, err)
			 : error_no_memory(err);
	if (rc < 0) {
		table_free(table);
		return rc;
	}
	*out = table;
	return 0;
}

void stack_table_close(struct stack_table *table)
{
	if (!table)
		return;
	pthread_mutex_lock(&table->lock);
	table->is_closed = true;
	pthread_cond_signal(&table->has_work);
	pthread_mutex_unlock(&table->lock);

	if (!thread_join(&table->thread, clock_ns(CLOCK_MONOTONIC) + CLOSE_WAIT_NS))
		pthread_detach(table->thread.id);
	pthread_mutex_lock(&table->lock);
	unlock_and_let_go(table);
}

void stack_table_poll(struct stack_table *table)
{
	table->wait_left_ns = POLL_WAIT_NS;
	if (!stack_namer_is_behind(table->namer))
		return;
	pthread_mutex_lock(&table->lock);
	table->must_follow = true;
	pthread_cond_signal(&table->has_work);
	pthread_mutex_unlock(&table->lock);
}

void stack_table_note_hotplug(struct stack_table *table)
{
	stack_namer_note_hotplug(table->namer);
}

/* Returns the id that the thread finds for a job, or the job's own if that takes too long. */
static uint32_t await_id(struct stack_table *table, uint32_t id)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + table->wait_left_ns;

	table->awaited_id = table->answer = id;
	while (table->awaited_id && wait_until(table, &table->has_progressed, deadline_ns))
		continue;
	table->awaited_id = 0;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	table->wait_left_ns = deadline_ns - MIN(now_ns, deadline_ns);
	return table->answer;
}

uint32_t stack_table_add(struct stack_table *table, const struct stack_table_sample *sample)
{
	uint32_t id = 0;

	pthread_mutex_lock(&table->lock);
	struct job *job = job_new(table, sample);
	if (job) {
		/* By the time that the ids wrap, a held one is skipped. */
		do
			id = ++table->last_id;
		while (!id || stack_store_keep(&table->store, id));
		job->id = id;
		DL_APPEND(table->queue, job);
		pthread_cond_signal(&table->has_work);
		if (++table->queued == 1 && table->wait_left_ns)
			id = await_id(table, id);
	} else {
		table->skipped++;
	}
	pthread_mutex_unlock(&table->lock);
	return id;
}

/* The ids in the queue are the latest ones. */
static bool is_queued(const struct stack_table *table, uint32_t id)
{
	return id && table->queue && id - table->queue->id <= table->last_id - table->queue->id;
}

bool stack_table_is_pending(struct stack_table *table, uint32_t id)
{
	pthread_mutex_lock(&table->lock);
	bool is_pending = is_queued(table, id);
	pthread_mutex_unlock(&table->lock);
	return is_pending;
}

uint32_t stack_table_keep(struct stack_table *table, uint32_t id)
{
	if (!id)
		return 0;
	pthread_mutex_lock(&table->lock);
	if (!is_queued(table, id))
		id = stack_store_keep(&table->store, id);
	pthread_mutex_unlock(&table->lock);
	return id;
}

bool stack_table_is_keep_due(struct stack_table *table)
{
	pthread_mutex_lock(&table->lock);
	bool is_due = table->has_new_aliases || table->ids_since_keep >= KEEP_EVERY;
	if (is_due) {
		table->has_new_aliases = false;
		table->ids_since_keep = 0;
	}
	pthread_mutex_unlock(&table->lock);
	return is_due;
}

void stack_table_count_skipped(struct stack_table *table, uint64_t count)
{
	table->skipped += count;
}

uint64_t stack_table_skipped(const struct stack_table *table)
{
	return table->skipped + table->unsettled;
}

static uint64_t worked_ns(const struct stack_table *table)
{
	clockid_t clock;

	return pthread_getcpuclockid(table->thread.id, &clock) ? 0 : clock_ns(clock);
}

bool stack_table_settle(struct stack_table *table, uint64_t limit_ns)
{
	uint64_t worked_before_ns = worked_ns(table);
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + limit_ns;

	pthread_mutex_lock(&table->lock);
	while (table->queue && wait_until(table, &table->has_progressed, deadline_ns))
		continue;
	table->unsettled = table->queued;

	bool is_slow = table->queue && worked_ns(table) - worked_before_ns > limit_ns / 100;
	pthread_mutex_unlock(&table->lock);
	return is_slow;
}

int stack_table_frames(struct stack_table *table, uint32_t id, struct frames *out)
{
	pthread_mutex_lock(&table->lock);
	int rc = stack_store_frames(&table->store, id, out);
	pthread_mutex_unlock(&table->lock);
	return rc;
}

const char *stack_table_limit_note(const struct stack_table *table)
{
	unsigned limits = table->limits | (table->unsettled ? STACK_LIMIT_UNSETTLED : 0);

	stack_limits_describe(limits, table->note, NOTE_SIZE);
	return table->note;
}
