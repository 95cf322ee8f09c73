/* Walks a process tree or a cgroup. */

#include "noise/stream/workload.h"

#include <fnmatch.h>
#include <string.h>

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

bool workload_word_picks(const char *word, const struct task_ids *ids, const char *name)
{
	int64_t tid;

	if (parse_i64(word, 1, INT32_MAX, &tid))
		return tid == ids->tid;
	/* The kernel cuts a long name short. */
	return name[0] &&
	       (strncmp(word, name, TASK_NAME_SIZE - 1) == 0 || fnmatch(word, name, 0) == 0);
}

bool workload_picks(const struct noise_picked_threads *picked, const struct task_ids *ids,
		    const char *name)
{
	FOR_EACH(word, picked->words, picked->count)
		if (workload_word_picks(*word, ids, name))
			return true;
	return !picked->count;
}
