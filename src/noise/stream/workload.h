/* The workload that the user has named: a process with its descendants, or a cgroup with its. */
#pragma once

#include "noise/stream/engine.h"

static inline bool workload_is_named(const struct noise_passive_options *options)
{
	return options->pid || options->cgroup;
}

/* Whether one word of --thread names the thread. */
bool workload_word_picks(const char *word, const struct task_ids *ids, const char *name);
/* Whether the thread matters. Without any word, every thread does. */
bool workload_picks(const struct noise_picked_threads *picked, const struct task_ids *ids,
		    const char *name);

/* Visits each of its threads that /proc shows, and none if no workload is named. */
void workload_for_each_thread(
	const struct noise_passive_options *options, const struct task_view *tasks,
	void (*visit)(void *context, pid_t pid, pid_t id, const struct task *task), void *context);
