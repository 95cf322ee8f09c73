/*
 * Whose a thread is: the job, pod, container, virtual machine or systemd unit of its cgroup.
 *
 * A cgroup's "path" starts at the root of its hierarchy, like "/system.slice/cron.service". Seen
 * from a cgroup namespace, it may start with "/..". Its "folder" includes the mount point, as in
 * host/cgroup.h. Only local files are read, all of them under the view's root.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "host/owner_path.h"

struct task_view;

/* All of it is empty if the owner is not known. Users choose the names, so they are untrusted. */
struct owner {
	char kind[16]; /* "job", "pod", "container", "vm" or "unit"; a file may have another word */
	char name[256];
	/* Of a job, a login session, or a user's own unit or container. A name, or else a uid. */
	char user[64];
	char namespace[64]; /* of a pod */
	char container[64]; /* which container of a pod, if that is known */
};

static inline bool owner_is_known(const struct owner *owner)
{
	return owner->kind[0];
}

/* The containers of a pod have one owner. Two unknown owners are equal. */
bool owner_equal(const struct owner *a, const struct owner *b);
/* An order for sorting, which agrees with owner_equal. */
int owner_compare(const struct owner *a, const struct owner *b);

/*
 * The owner in words, or "": "Slurm job 211 of alice", "pod shop/web-0", "container db", "virtual
 * machine vm1" or "unit cron.service". The text is as untrusted as the names in it.
 */
struct owner_label {
	char text[416];
};
struct owner_label owner_label(const struct owner *owner);
/* For a column: "job 211", "pod shop/web-0", "container db", "vm vm1" or "cron.service". */
struct owner_label owner_label_short(const struct owner *owner);

/*
 * Whether the owner is a unit that starts unrelated programs: a login session, a user's systemd or
 * terminal, or the daemon of a batch system or a container runtime. Such an owner says little about
 * a process, and a limit on it would reach programs that are started later.
 */
bool owner_starts_others(const struct owner *owner);

/*
 * Finds the owner of a cgroup's path. Returns false if some name was not to be found, as when the
 * job or pod has gone; an id from the path then stands in for it.
 */
bool owner_of_cgroup(const struct task_view *tasks, const char *path, struct owner *out);
/* The same, but with the ids in place of names. It opens no file, and takes microseconds. */
void owner_of_cgroup_unnamed(const char *root, const char *path, struct owner *out);

/*
 * Reads the path of a live thread's cgroup. On cgroup v1, it takes the hierarchy that says most
 * about the owner. `id` comes from task_view_id. False, with an empty path, if the thread is gone.
 */
bool owner_read_cgroup(const struct task_view *tasks, pid_t id, char path[OWNER_CGROUP_SIZE]);
/* Both of the above. `out` is empty if the thread is gone. */
bool owner_of_thread(const struct task_view *tasks, pid_t id, char path[OWNER_CGROUP_SIZE],
		     struct owner *out);

/* Replaces `folder` with that of a Slurm job that runs on this machine. */
int owner_find_job(const struct task_view *tasks, const char *job_id, struct buf *folder,
		   struct error *err);
