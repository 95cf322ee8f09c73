/* Walks a process tree or a cgroup. */

#include "noise/stream/workload.h"

#include "host/cgroup_threads.h"

void workload_for_each_thread(
	const struct noise_passive_options *options, const struct task_view *tasks,
	void (*visit)(void *context, pid_t pid, pid_t id, const struct task *task), void *context)
{
	if (options->pid)
		task_for_each_in_tree(tasks, options->pid, visit, context);
	else if (options->cgroup)
		cgroup_threads_for_each(tasks, options->cgroup, visit, context);
}
