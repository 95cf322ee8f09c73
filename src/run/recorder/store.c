/* The recorder's writer thread, and the slots through which results reach it. */

#include "run/recorder/store.h"

#include <assert.h>
#include <limits.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/signals.h"
#include "base/thread.h"
#include "diagnose/findings.h"
#include "diagnose/isolation_plan.h"
#include "host/cgroup_threads.h"
#include "result/file.h"
#include "result/kernel_functions.h"

#define ON_DEMAND_LIMIT 8 /* results that wait to be written */
/* The time between two batches. In a storm of spikes, most are replaced before they are written. */
#define BATCH_STEP_NS (5 * NS_PER_S)
#define FINISH_TIMEOUT_NS (30 * NS_PER_S)
#define AFTER_SIGNAL_NS (10 * NS_PER_S)

/* The place of one file. The first RECORDER_STORE_LIMIT are for gaps, the rest on demand. */
struct slot {
	uint64_t gap_ns;	/* the gap that it has saved or will save; 0 if the slot is free */
	uint64_t saved_ns;	/* the gap that its file holds; 0 if it has no file */
	struct result *waiting; /* will replace the file */
	char name[80];		/* of the file; only the writer changes it */
};

struct recorder_store {
	const char *folder;
	struct cpuset picked; /* by -c */
	pid_t pid;
	const char *cgroup; /* the request's */
	struct host host;
	struct task_view tasks;
	struct thread thread;
	bool is_stuck; /* the writer did not end in time */

	/* These belong to the writer until it has ended. */
	struct cpuset needed; /* the CPUs of the run and its workload, as of the last batch */
	int error;
	struct error first_failure;

	pthread_mutex_t lock; /* guards everything below */
	pthread_cond_t has_work;
	bool is_closing;
	struct slot slots[RECORDER_STORE_LIMIT + ON_DEMAND_LIMIT];
	uint64_t unwritten; /* gaps whose file could not be written */
};

struct job {
	struct slot *slot;
	struct result *result;
};

void recorder_store_discard(struct result *result)
{
	if (result)
		result_free(result);
	free(result);
}

static void name_file(const struct result *result, char *name, size_t size)
{
	const struct noise_cpu *cpu = result->noise.cpus;
	const struct stall *stall = &result->noise.workload.spike;
	bool is_stall = result->recording.is_of_stall;
	uint64_t at_ns = result->noise.duration_ns;
	char when[32] = "";
	struct tm utc;

	if (result->recording.trigger_ns)
		at_ns = result->recording.trigger_at_ns;

	uint64_t unix_ns = result->noise.start_unix_ns + at_ns;
	if (is_stall && stall->unix_ns)
		unix_ns = stall->unix_ns;

	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	if (gmtime_r(&seconds, &utc))
		strftime(when, sizeof(when), "%Y%m%dT%H%M%S", &utc);
	if (result->recording.trigger_ns)
		str_format(name, size, "%s-%s.%09juZ-cpu%d-%juus.json", is_stall ? "stall" : "gap",
			   when, (uintmax_t)(unix_ns % NS_PER_S), is_stall ? stall->cpu : cpu->cpu,
			   (uintmax_t)(result->recording.trigger_ns / NS_PER_US));
	else
		str_format(name, size, "now-%s.%09juZ.json", when, (uintmax_t)(unix_ns % NS_PER_S));
}

/* /proc/kallsyms is slow to read, so one result with shallow copies of all CPUs is named. */
static int name_functions(const struct recorder_store *store, const struct job *jobs, size_t count)
{
	AUTO_FREE struct noise_cpu *cpus = NULL;
	size_t cpu_count = 0;
	bool unnamed;

	FOR_EACH(job, jobs, count) {
		FOR_EACH(cpu, job->result->noise.cpus, job->result->noise.cpu_count) {
			struct noise_cpu *alias = ARRAY_PUSH(cpus, cpu_count);

			if (!alias)
				return -ENOMEM;
			*alias = *cpu;
		}
	}
	return kernel_functions_name(&(struct noise_result){ .cpus = cpus, .cpu_count = cpu_count },
				     store->host.root, &unnamed);
}

static void note_pinned_thread(void *context, UNUSED pid_t pid, pid_t id, const struct task *seen)
{
	struct recorder_store *store = context;
	struct task task;

	if (!task_read(&store->tasks, id, &task))
		return;
	if (isolation_plan_is_pinned(&store->host, &task.affinity))
		store->needed = cpuset_union(&store->needed, &task.affinity);
	else if (seen->state == 'R')
		cpuset_add(&store->needed, seen->cpu);
}

/* A file shows one CPU, but its remedies must not move noise to the run's other CPUs. */
static void find_needed_cpus(struct recorder_store *store)
{
	store->needed = store->picked;
	if (store->pid)
		task_for_each_in_tree(&store->tasks, store->pid, note_pinned_thread, store);
	else if (store->cgroup)
		cgroup_threads_for_each(&store->tasks, store->cgroup, note_pinned_thread, store);
}

/* Does the slow steps once for a whole batch. Returns 0 or -ENOMEM. */
static int prepare_jobs(struct recorder_store *store, const struct job *jobs, size_t count)
{
	if (!count)
		return 0;
	find_needed_cpus(store);
	return name_functions(store, jobs, count);
}

static int save(struct recorder_store *store, const struct job *job, struct error *err)
{
	char name[sizeof(job->slot->name)], path[PATH_MAX];
	AUTO_BUF struct buf text = { 0 };

	enum cpu_choice choice =
		cpuset_is_empty(&store->picked) ? CPU_CHOICE_DEFAULT : CPU_CHOICE_PICKED;
	if (diagnose_part_of_run(job->result, &store->host, &store->tasks, choice, &store->needed) <
		    0 ||
	    result_to_json(job->result, &text) < 0)
		return error_no_memory(err);
	name_file(job->result, name, sizeof(name));
	STR_FORMAT(path, "%s/%s", store->folder, name);

	int rc = outfile_save_unsynced(path, &text, err);
	if (rc < 0)
		return rc;
	if (!job->result->recording.trigger_ns) {
		log_line("saved %s", path);
		return 0;
	}
	/* The new file replaces that of a shorter gap. */
	STR_FORMAT(path, "%s/%s", store->folder, job->slot->name);
	if (job->slot->name[0])
		unlink(path);
	STR_COPY(job->slot->name, name);
	return 0;
}

static void run_job(struct recorder_store *store, const struct job *job, bool is_prepared)
{
	uint64_t gap_ns = job->result->recording.trigger_ns;
	struct error why;
	int rc = is_prepared ? save(store, job, &why) : error_no_memory(&why);

	if (rc < 0 && !store->error) {
		log_line("%s; recording goes on", why.text);
		store->first_failure = why;
		store->error = rc;
	}
	pthread_mutex_lock(&store->lock);
	if (rc == 0)
		job->slot->saved_ns = gap_ns;
	else if (gap_ns)
		store->unwritten++;
	if (!job->slot->waiting)
		job->slot->gap_ns = job->slot->saved_ns;
	pthread_mutex_unlock(&store->lock);
	recorder_store_discard(job->result);
}

static size_t take_jobs(struct recorder_store *store, struct slot *slots, size_t slot_count,
			struct job *jobs)
{
	size_t count = 0;

	pthread_mutex_lock(&store->lock);
	FOR_EACH(slot, slots, slot_count)
		if (slot->waiting)
			jobs[count++] = (struct job){ slot, MOVE(slot->waiting) };
	pthread_mutex_unlock(&store->lock);
	return count;
}

static void write_on_demand(struct recorder_store *store)
{
	struct job jobs[ON_DEMAND_LIMIT];
	size_t count = take_jobs(store, &store->slots[RECORDER_STORE_LIMIT], ON_DEMAND_LIMIT, jobs);
	bool is_prepared = prepare_jobs(store, jobs, count) == 0;

	FOR_EACH(job, jobs, count)
		run_job(store, job, is_prepared);
}

/* A file on demand does not wait for the rest of the batch. */
static void write_batch(struct recorder_store *store)
{
	struct job jobs[RECORDER_STORE_LIMIT];
	size_t count = take_jobs(store, store->slots, RECORDER_STORE_LIMIT, jobs);
	bool is_prepared = prepare_jobs(store, jobs, count) == 0;

	FOR_EACH(job, jobs, count) {
		write_on_demand(store);
		run_job(store, job, is_prepared);
	}
}

static bool any_waits(const struct slot *slots, size_t count)
{
	FOR_EACH(slot, slots, count)
		if (slot->waiting)
			return true;
	return false;
}

enum work {
	WORK_ON_DEMAND,
	WORK_BATCH,
	WORK_LAST,
};

/* Call this with the lock. */
static enum work await_work(struct recorder_store *store, uint64_t batch_due_ns)
{
	struct timespec due = timespec_of(batch_due_ns);

	while (!store->is_closing) {
		bool has_gaps = any_waits(store->slots, RECORDER_STORE_LIMIT);

		if (has_gaps && clock_ns(CLOCK_MONOTONIC) >= batch_due_ns)
			return WORK_BATCH;
		if (any_waits(&store->slots[RECORDER_STORE_LIMIT], ON_DEMAND_LIMIT))
			return WORK_ON_DEMAND;
		if (has_gaps)
			pthread_cond_timedwait(&store->has_work, &store->lock, &due);
		else
			pthread_cond_wait(&store->has_work, &store->lock);
	}
	return WORK_LAST;
}

static void *write_files(void *context)
{
	struct recorder_store *store = context;
	uint64_t batch_due_ns = 0;
	enum work work;

	do {
		pthread_mutex_lock(&store->lock);
		work = await_work(store, batch_due_ns);
		pthread_mutex_unlock(&store->lock);
		write_on_demand(store);
		if (work != WORK_ON_DEMAND) {
			write_batch(store);
			batch_due_ns = clock_ns(CLOCK_MONOTONIC) + BATCH_STEP_NS;
		}
	} while (work != WORK_LAST);
	return NULL;
}

int recorder_store_open(struct recorder_store **out, const char *folder,
			const struct run_request *request, struct error *err)
{
	AUTO_FREE struct recorder_store *store = calloc(1, sizeof(*store));
	char path[PATH_MAX];

	if (!store)
		return error_no_memory(err);
	store->folder = folder;
	store->picked = request->cpus.measured;
	store->pid = request->options.passive.pid;
	store->cgroup = request->options.passive.cgroup;
	store->tasks = task_view_read(request->root);
	store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	thread_cond_init(&store->has_work);
	STR_FORMAT(path, "%s/gap.json", folder);

	int rc = outfile_make_directory(folder, 0777, err);
	if (rc < 0)
		return rc;
	rc = outfile_check(path, err);
	if (rc < 0)
		return rc;
	rc = host_read(request->root, &store->host, err);
	if (rc < 0)
		return rc;
	*out = MOVE(store);
	return 0;
}

/* Returns a free slot for a gap, or else that of the shortest gap. Call this with the lock. */
static struct slot *shortest_slot(struct recorder_store *store)
{
	struct slot *shortest = store->slots;

	FOR_EACH(slot, store->slots, RECORDER_STORE_LIMIT)
		if (slot->gap_ns < shortest->gap_ns)
			shortest = slot;
	return shortest;
}

/* Returns a free slot for a file on demand, or else the last. Call this with the lock. */
static struct slot *on_demand_slot(struct recorder_store *store)
{
	FOR_EACH(slot, &store->slots[RECORDER_STORE_LIMIT], ON_DEMAND_LIMIT)
		if (!slot->waiting)
			return slot;
	return &store->slots[ARRAY_SIZE(store->slots) - 1];
}

bool recorder_store_wants(struct recorder_store *store, uint64_t gap_ns)
{
	pthread_mutex_lock(&store->lock);

	bool wants = gap_ns > shortest_slot(store)->gap_ns;
	pthread_mutex_unlock(&store->lock);
	return wants;
}

void recorder_store_add(struct recorder_store *store, struct result *result)
{
	uint64_t gap_ns = result->recording.trigger_ns;
	struct error ignored;

	pthread_mutex_lock(&store->lock);
	assert(!store->is_closing);

	struct slot *slot = gap_ns ? shortest_slot(store) : on_demand_slot(store);
	if (!gap_ns || gap_ns > slot->gap_ns) {
		struct result *replaced = slot->waiting;

		slot->gap_ns = gap_ns;
		slot->waiting = result;
		result = replaced;
	}
	pthread_mutex_unlock(&store->lock);
	pthread_cond_signal(&store->has_work);
	recorder_store_discard(result);
	/*
	 * The thread starts this late so that it inherits the housekeeping CPUs from the caller. If
	 * it cannot start, recorder_store_flush writes the files.
	 */
	if (!store->thread.is_running)
		thread_start(&store->thread, "recorder", write_files, store, &ignored);
}

void recorder_store_count(struct recorder_store *store, struct result_recording *out)
{
	pthread_mutex_lock(&store->lock);
	out->saved = 0;
	out->unwritten = store->unwritten;
	FOR_EACH(slot, store->slots, RECORDER_STORE_LIMIT) {
		if (store->is_stuck) {
			out->saved += slot->saved_ns > 0;
			out->unwritten += slot->gap_ns != slot->saved_ns;
		} else {
			out->saved += slot->gap_ns > 0;
		}
	}
	pthread_mutex_unlock(&store->lock);
}

const char *recorder_store_longest(const struct recorder_store *store)
{
	const struct slot *longest = store->slots;

	if (store->is_stuck)
		return NULL;
	FOR_EACH(slot, store->slots, RECORDER_STORE_LIMIT)
		if (slot->saved_ns > longest->saved_ns)
			longest = slot;
	return longest->saved_ns && longest->name[0] ? longest->name : NULL;
}

bool recorder_store_flush(struct recorder_store *store, uint64_t timeout_ns)
{
	pthread_mutex_lock(&store->lock);
	store->is_closing = true;
	pthread_mutex_unlock(&store->lock);
	pthread_cond_signal(&store->has_work);
	if (!store->thread.is_running)
		write_files(store);
	return thread_join(&store->thread, clock_ns(CLOCK_MONOTONIC) + timeout_ns);
}

/* Returns false if the disk hangs. */
static bool await_last_files(struct recorder_store *store)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + FINISH_TIMEOUT_NS;

	while (!recorder_store_flush(store, 100 * NS_PER_MS)) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (signals_have_come() || signals_are_pending())
			end_ns = MIN(end_ns, now_ns + AFTER_SIGNAL_NS);
		if (now_ns >= end_ns)
			return false;
	}
	return true;
}

int recorder_store_finish(struct recorder_store *store, struct error *err)
{
	if (!store->is_stuck)
		store->is_stuck = !await_last_files(store);
	if (store->is_stuck)
		return error_set(err, ETIMEDOUT, "writing to %s hangs, so some gaps have no file",
				 store->folder);
	if (store->error)
		*err = store->first_failure;
	return store->error;
}

void recorder_store_free(struct recorder_store *store)
{
	struct error ignored;

	recorder_store_finish(store, &ignored);
	if (!store->is_stuck)
		free(store);
}
