/* Finds the tracer's threads in /proc, and sets their priority and cgroup. */

#include "noise/engines/osnoise/threads.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "base/duration.h"
#include "host/cgroup.h"

#define JOIN_TRIES 100
#define RESCUE_DELAY_NS (200 * NS_PER_MS)

/* The CPU that the thread measures, or -1 if it is not one of the tracer's. */
static int cpu_of(const struct task *task)
{
	const char *number =
		str_after(task->name, "osnoise/") ?: str_after(task->name, "timerlat/");
	int64_t cpu;

	return task->is_kernel && number && parse_i64(number, 0, CPUSET_LIMIT, &cpu) ? (int)cpu
										     : -1;
}

struct adoption {
	const struct noise_setup *setup;
	struct cpu_queues *queues;
	struct error *err;
	int rc;
};

static int join_cgroup(const struct noise_setup *setup, pid_t id, const char *name,
		       struct error *err)
{
	const char *cgroup = setup->options.loop.cgroup;
	int rc = cgroup_join(setup->host->root, cgroup, id);

	/* A new thread is tied to its CPU, and refuses to move, until it has run once. */
	for (int tries = 0; tries < JOIN_TRIES; tries++) {
		if (rc != -EINVAL)
			break;
		sleep_ns(5 * NS_PER_MS);
		rc = cgroup_join(setup->host->root, cgroup, id);
	}
	if (rc == -EINVAL)
		return error_set(
			err, EINVAL,
			"-C: this kernel keeps the tracer's threads out of cgroups (Linux 6.5 "
			"lets them in); use --engine probe");
	if (rc < 0)
		return error_system(err, -rc, "-C: cannot move %s to %s", name, cgroup);
	return 0;
}

static int configure(const struct noise_setup *setup, pid_t id, const char *name, struct error *err)
{
	if (setup->options.loop.cgroup) {
		int rc = join_cgroup(setup, id, name, err);

		if (rc < 0)
			return rc;
	}
	if (!noise_setup_priority(setup))
		return 0;
	return priority_apply(noise_setup_priority(setup), id, err);
}

static void adopt(void *context, pid_t id, const struct task *task)
{
	struct adoption *adoption = context;
	struct cpu_queue *queue = cpu_queues_find(adoption->queues, cpu_of(task));

	if (!queue || queue->measurer->pid || adoption->rc < 0)
		return;
	*queue->measurer = (struct task_ids){ id, id, id };
	adoption->rc = configure(adoption->setup, id, task->name, adoption->err);
}

int osnoise_threads_adopt(const struct noise_setup *setup, struct cpu_queues *queues,
			  struct error *err)
{
	struct adoption adoption = { setup, queues, err, 0 };

	task_for_each_process(setup->tasks, adopt, &adoption);
	return adoption.rc;
}

struct osnoise_rescue {
	const struct task_view *tasks;
	pthread_t thread;
	sem_t is_over;
};

static void set_priority(void *priority, pid_t id, const struct task *task)
{
	struct error ignored;

	if (cpu_of(task) >= 0)
		priority_apply(priority, id, &ignored);
}

static void *run_rescue(void *argument)
{
	struct priority turns[] = { { .policy = SCHED_FIFO, .level = 99 }, { 0 } };
	struct osnoise_rescue *rescue = argument;

	for (size_t turn = 0;; turn++) {
		struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + RESCUE_DELAY_NS);

		if (sem_clockwait(&rescue->is_over, CLOCK_MONOTONIC, &deadline) == 0)
			return NULL;
		task_for_each_process(rescue->tasks, set_priority,
				      &turns[turn % ARRAY_SIZE(turns)]);
	}
}

struct osnoise_rescue *osnoise_rescue_begin(const struct task_view *tasks, bool lower_first)
{
	AUTO_FREE struct osnoise_rescue *rescue = calloc(1, sizeof(*rescue));

	if (!rescue || !tasks->has_our_ids)
		return NULL;
	if (lower_first)
		task_for_each_process(tasks, set_priority, &(struct priority){ 0 });
	rescue->tasks = tasks;
	sem_init(&rescue->is_over, 0, 0);
	return pthread_create(&rescue->thread, NULL, run_rescue, rescue) == 0 ? MOVE(rescue) : NULL;
}

void osnoise_rescue_end(struct osnoise_rescue *rescue)
{
	if (!rescue)
		return;
	sem_post(&rescue->is_over);
	pthread_join(rescue->thread, NULL);
	sem_destroy(&rescue->is_over);
	free(rescue);
}
