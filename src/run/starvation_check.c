/* A thread is starved if it is runnable on a probed CPU, and gets no CPU time within 20 ms. */

#include "run/starvation_check.h"

#include "host/pinning.h"
#include "trace/clock.h"

#define ROUND_NS (100 * NS_PER_MS)
/* With many threads a round is slow. Rounds then take at most a tenth of the time. */
#define BUSY_ONE_IN 10
#define KTHREADD 2

static bool sees_all_threads(const struct task_view *tasks)
{
	char name[TASK_NAME_SIZE];
	bool is_kernel;

	return task_read_name(tasks, KTHREADD, name, &is_kernel) && is_kernel;
}

int starvation_check_start(struct starvation_check *check, const struct noise_setup *setup,
			   const struct cpu_queues *queues, struct error *err)
{
	if (!noise_setup_must_give_way(setup) || !queues->count || queues->queues->delayed)
		return 0;
	if (!sees_all_threads(setup->tasks))
		return error_set(
			err, EPERM,
			"a real-time probe could freeze a program unnoticed, as there is no "
			"tracing and /proc does not show all threads; --force probes anyway");
	*check = (struct starvation_check){ setup, &queues->targets.cpus };
	return 0;
}

struct round {
	const struct starvation_check *check;
	struct noise_result *result;
};

static void check_thread(void *context, pid_t id, const struct task *seen)
{
	const struct round *round = context;
	const struct noise_setup *setup = round->check->setup;
	const struct cpuset *probed = round->check->probed;
	struct task task, later;

	if (seen->state != 'R' || seen->is_kernel || !cpuset_has(probed, seen->cpu) ||
	    round->result->abort_reason[0] || !task_read(setup->tasks, id, &task))
		return;
	/* The probes are our children. */
	if (task.process == setup->tasks->our_id || task.parent == setup->tasks->our_id)
		return;
	if (!task.is_realtime &&
	    !pinning_holds_beside_realtime(setup->host, &task.affinity, task.cpu, probed))
		return;

	/* A thread that outranks the probe does get CPU time. */
	uint64_t run_ns = task_read_run_ns(setup->tasks, id, &task);
	sleep_ns(20 * NS_PER_MS);
	if (!task_read(setup->tasks, id, &later) || later.state != 'R' || later.cpu != task.cpu ||
	    task_read_run_ns(setup->tasks, id, &later) != run_ns)
		return;
	STR_FORMAT(round->result->abort_reason,
		   "the real-time probe kept thread \"%s\", %d, waiting on CPU %d, and gave way; "
		   "--force makes it stay",
		   task.name, id, task.cpu);
}

void starvation_check_poll(struct starvation_check *check, struct noise_result *result)
{
	if (!check->setup)
		return;

	uint64_t start_ns = clock_ns(NOISE_CLOCK);
	if (start_ns < check->due_ns)
		return;
	task_for_each(check->setup->tasks, check_thread, &(struct round){ check, result });
	check->due_ns = start_ns + MAX(ROUND_NS, BUSY_ONE_IN * (clock_ns(NOISE_CLOCK) - start_ns));
}
