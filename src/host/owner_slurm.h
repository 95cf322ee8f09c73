/* What the cgroups of a Slurm job tell about it. No environment is read, as a job can forge that.
 */
#pragma once

#include "host/tasks.h"

#define OWNER_JOB_ID_SIZE 16

/* The job's id, from the command line of the slurmstepd in one of its steps. Cgroup v2 only. */
bool owner_slurm_read_id(const struct task_view *tasks, const char *folder,
			 char id[OWNER_JOB_ID_SIZE]);
/* The job's user, from the tasks in its steps. Cgroup v2 only. */
bool owner_slurm_read_uid(const struct task_view *tasks, const char *folder, uid_t *uid);
/* Replaces `folder` with that of the job. False if the job has no cgroup here. */
bool owner_slurm_find(const struct task_view *tasks, const char *id, struct buf *folder);
/*
 * Visits the folders in which Slurm's jobs are, until `visit` returns true, and returns whether it
 * did. Not each of them is a job, and on cgroup v1 a job has several.
 */
bool owner_slurm_search(const char *root, bool (*visit)(void *context, const char *folder),
			void *context);
