#include "noise/engines/osnoise/threads.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "base/duration.h"
#include "host/cgroup.h"

#define RESCUE_DELAY_NS (200 * NS_PER_MS)

/* The CPU that the thread measures, or -1 if it is not one of the tracer's. */
static int cpu_of(const struct task *task)
{
	const char *number = task->is_kernel ? str_after(task->name, "osnoise/") : NULL;
	int64_t cpu;

	return number && parse_i64(number, 0, CPUSET_LIMIT, &cpu) ? (int)cpu : -1;
}

struct adoption {
	const struct noise_setup *setup;
	struct cpu_queues *queues;
	struct error *err;
	int rc;
};

static void adopt(void *context, pid_t id, const struct task *task)
{
	struct adoption *adoption = context;
	const struct noise_setup *setup = adoption->setup;
	struct cpu_queue *queue = cpu_queues_find(adoption->queues, cpu_of(task));

	if (!queue || queue->measurer->pid || adoption->rc < 0)
		return;
	*queue->measurer = (struct task_ids){ id, id, id };

	int rc = setup->options.loop.cgroup
			 ? cgroup_join(setup->host->root, setup->options.loop.cgroup, id)
			 : 0;
	/* A new thread is tied to its CPU until it has run for the first time. */
	for (int tries = 0; rc == -EINVAL && tries < 100; tries++) {
		sleep_ns(5 * NS_PER_MS);
		rc = cgroup_join(setup->host->root, setup->options.loop.cgroup, id);
	}
	if (rc == -EINVAL)
		rc = error_set(
			adoption->err, EINVAL,
			"-C: this kernel keeps the tracer's threads out of cgroups (Linux 6.5 "
			"lets them in); use --engine probe");
	else if (rc < 0)
		error_format(adoption->err, "-C: cannot move %s to %s", task->name,
			     setup->options.loop.cgroup);
	if (rc < 0 && rc != -EINVAL)
		error_explain(adoption->err, -rc);
	if (rc == 0 && noise_setup_priority(setup))
		rc = priority_apply(noise_setup_priority(setup), id, adoption->err);
	adoption->rc = rc;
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
