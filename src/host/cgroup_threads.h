/*
 * The threads of a cgroup and of its descendants, on cgroup v2 and v1. A folder is given without
 * the root, like "/sys/fs/cgroup/rt". A path starts at the top of its hierarchy, like "/rt".
 */
#pragma once

#include "host/tasks.h"

#define CGROUP_THREADS_GROUP_LIMIT 16384

/* Start from `{ 0 }`. The caller's own threads are left out. */
struct cgroup_threads {
	char **folders; /* of the cgroup and its descendants */
	size_t group_count;
	uint64_t *group_ids; /* ascending, as trace events have them; NULL on v1, which has none */
	size_t group_id_count;
	struct cgroup_threads_member {
		pid_t id;	/* in our PID namespace */
		uint32_t group; /* an index of `folders` */
	} * members;		/* ascending */
	size_t count;
	bool has_hidden; /* some threads are outside our PID namespace; v1 does not show that */
	int error;	 /* a negated errno if a descendant that exists could not be read */
};

#define AUTO_CGROUP_THREADS __attribute__((cleanup(cgroup_threads_free)))
/* Overwrites `out`. A cgroup that does not exist has no threads. Returns 0 or -ENOMEM. */
int cgroup_threads_read(const char *root, const char *folder, struct cgroup_threads *out);
void cgroup_threads_free(struct cgroup_threads *threads);
/* The folder of the thread's own cgroup, or NULL if the thread is not listed. */
const char *cgroup_threads_folder_of(const struct cgroup_threads *threads, pid_t id);
bool cgroup_threads_has_group(const struct cgroup_threads *threads, uint64_t cgroup_id);
/* Visits each living thread, as task_for_each_in_tree does for a process. */
void cgroup_threads_for_each(const struct task_view *view, const char *folder,
			     void (*visit)(void *context, pid_t pid, pid_t id,
					   const struct task *task),
			     void *context);

/*
 * Finds the folder of a cgroup that a user has named by its path or its folder. If several
 * hierarchies have that path, it takes the first with threads, and v2 comes first. Returns 0,
 * -ENOENT or -ENOMEM.
 */
int cgroup_threads_locate(const char *root, const char *name, struct buf *folder);
