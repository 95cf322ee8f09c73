/* Gives a newcomer the old value of its nearest ancestor that apply has changed. */
#include "tune/newcomers.h"

#include <unistd.h>

#include "base/duration.h"
#include "host/cgroup.h"
#include "remedy/access.h"

/* /proc gives a task's start in whole ticks. */
#define START_STEP_NS (10 * NS_PER_MS)
#define ANCESTOR_LIMIT 1000

struct newcomer_search {
	struct tune_changes *changes;
	const struct host *host;
	struct task_view tasks;
	uint64_t started_ns;
	bool lists_all;
	int rc;
};

/* A thread's creator is not recorded, so its process's first thread stands in for that. */
static const struct tune_change *find_inherited(const struct newcomer_search *search,
						enum knob_id knob, pid_t id, struct task task)
{
	for (int depth = 0; depth < ANCESTOR_LIMIT; depth++) {
		if (task.start_ns + START_STEP_NS < search->started_ns)
			break;
		id = id == task.process ? task.parent : task.process;
		if (!task_read(&search->tasks, id, &task))
			break;

		const struct tune_change *change =
			tune_changes_find_task(search->changes, knob, id, &task);
		if (change)
			return change;
	}
	return NULL;
}

/*
 * From Linux 6.2 the kernel remembers what a user's thread has asked for, and returns that when the
 * partition goes. Only an affinity that apply itself has set, for an ancestor, needs more.
 */
static bool is_left_to_kernel(const struct newcomer_search *search, const struct task *task,
			      const struct tune_change *source)
{
	const struct tune_change *cpuset = tune_changes_find(search->changes, KNOB_CPUSET, "");
	struct cpuset quiet, before, after;

	if (task->is_kernel || !host_kernel_is_from(search->host, 6, 2) || !cpuset ||
	    !knob_parse_cpus(cpuset->knob, cpuset->action.new_value, &quiet))
		return false;
	if (!source || !knob_parse_cpus(source->knob, source->action.old_value, &before) ||
	    !knob_parse_cpus(source->knob, source->action.new_value, &after))
		return true;

	struct cpuset by_partition = cpuset_minus(&before, &quiet);
	return cpuset_equal(&by_partition, &after);
}

static void add_thread(void *context, pid_t id, const struct task *listed)
{
	struct newcomer_search *search = context;
	AUTO_BUF struct buf now = { 0 };
	struct task task;

	if (listed->is_bound ||
	    tune_changes_find_task(search->changes, KNOB_THREAD_AFFINITY, id, listed) ||
	    !task_read(&search->tasks, id, &task) || task.process == getpid())
		return;
	cpuset_format(&task.affinity, &now);

	const struct tune_change *source = find_inherited(search, KNOB_THREAD_AFFINITY, id, task);
	bool has_inherited = source && tune_change_alters(source) &&
			     knob_values_equal(source->knob, search->host, buf_str(&now),
					       source->action.new_value);
	if ((!has_inherited && !search->lists_all) ||
	    is_left_to_kernel(search, &task, has_inherited ? source : NULL))
		return;

	struct tune_change *change = tune_changes_add_task(
		search->changes, KNOB_THREAD_AFFINITY, id, &task,
		has_inherited ? source->action.old_value : buf_str(&now), buf_str(&now));
	if (change)
		change->is_done = true;
	else
		search->rc = -ENOMEM;
}

static void add_process(void *context, pid_t pid)
{
	struct newcomer_search *search = context;
	AUTO_BUF struct buf now = { 0 };
	struct task task;

	if (!task_read(&search->tasks, pid, &task) ||
	    tune_changes_find_task(search->changes, KNOB_PROCESS_CGROUP, pid, &task) ||
	    cgroup_of(search->host->root, pid, NULL, &now) < 0)
		return;

	const struct tune_change *source = find_inherited(search, KNOB_PROCESS_CGROUP, pid, task);
	/* In a partition that is not ours, a process has not come through us. */
	if (!source && !tune_changes_find(search->changes, KNOB_CPUSET, ""))
		return;
	if (!tune_changes_add_task(search->changes, KNOB_PROCESS_CGROUP, pid, &task,
				   source ? source->action.old_value : CGROUP_TOP, now.data))
		search->rc = -ENOMEM;
}

int tune_newcomers_add(struct tune_changes *changes, const struct host *host, uint64_t started_ns,
		       bool lists_all)
{
	struct newcomer_search search = { changes, host, { host->root }, started_ns, lists_all };
	bool has_threads = false;

	FOR_EACH(change, changes->list, changes->count)
		has_threads |= tune_change_is(change, KNOB_THREAD_AFFINITY);
	if (*host->root || (!has_threads && !lists_all))
		return 0;
	if (lists_all)
		access_for_each_joined(host->root, add_process, &search);
	task_for_each(&search.tasks, add_thread, &search);
	return memory_take_error() < 0 ? -ENOMEM : search.rc;
}
