/*
 * Follows the cgroups and Slurm jobs that a user has selected, as they come and go. The owner of a
 * list updates it before each reading, and keeps its own state in each entry.
 */
#pragma once

#include "base/notices.h"
#include "host/cgroup.h"
#include "host/owner_slurm.h"

#define FOLLOWED_LIMIT 256

/* Start from `{ 0 }`. The texts that are added must outlive it. */
struct followed_selection {
	struct followed_name {
		const char *text; /* a cgroup's path or folder, or a job's id */
		bool is_job;
	} * names;
	size_t count;
	bool has_all_jobs;
};

int followed_select_cgroup(struct followed_selection *selection, const char *path,
			   struct error *err);
/* `id` is a job's number, or "all". */
int followed_select_job(struct followed_selection *selection, const char *id, struct error *err);
bool followed_selects_any(const struct followed_selection *selection);
/* Fails if a cgroup or a job that is selected by name does not exist now. */
int followed_check(const char *root, const struct followed_selection *selection, struct error *err);
void followed_selection_free(struct followed_selection *selection);

/* One life of a cgroup. A cgroup that is removed and made again gets a new entry. */
struct followed_cgroup {
	char *folder;
	const char *path; /* the end of `folder`, as /proc/PID/cgroup shows it */
	int fd;		  /* of the folder */
	bool is_job;
	struct followed_job {
		char id[OWNER_JOB_ID_SIZE]; /* Slurm's SLUID stands in until the number is known */
		char user[64];		    /* empty until the job has a process that tells it */
	} job;				    /* empty for a plain cgroup */
	bool has_cpuset;
	struct cpuset cpus; /* with a cpuset, the CPUs on which it and its descendants may run */
	bool has_ended;	    /* it stays until the next update, so that its last counts are read */
	const struct followed_name *selected_by; /* NULL if it is there as one of all jobs */
	void *state;				 /* belongs to the list's owner */
};

/* A job's id, or a cgroup's path. */
const char *followed_id(const struct followed_cgroup *cgroup);
/* "Slurm job 211 of alice" or "cgroup /rt". The text is untrusted. */
struct followed_label {
	char text[400];
};
struct followed_label followed_label(const struct followed_cgroup *cgroup);
/* Asks the kernel, while `has_ended` is as of the last update. */
bool followed_is_removed(const struct followed_cgroup *cgroup);

/* Start with the first four members, and zeroes. */
struct followed_list {
	const char *root;
	const struct followed_selection *selection;
	struct notices *notices; /* is told what is selected but cannot be followed */
	/* Frees the state of an entry that is about to be dropped. */
	void (*forget)(struct followed_cgroup *cgroup);
	struct followed_cgroup **cgroups; /* in the order in which they were found */
	size_t count;
};

/* Drops the entries that had ended, marks those that have ended since, and adds the new ones. */
void followed_update(struct followed_list *list);
/* Drops all entries. The next update finds them again. */
void followed_clear(struct followed_list *list);
