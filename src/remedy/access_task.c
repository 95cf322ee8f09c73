/* The knobs of a thread or a process: its affinity, and its cgroup. */

#include <string.h>
#include <sys/stat.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/tasks.h"
#include "remedy/access.h"

/* 0 would mean the caller, so a target that is no id becomes one that does not exist. */
static pid_t id_of(const char *target)
{
	int64_t id;

	return parse_i64(target, 1, INT32_MAX, &id) ? (pid_t)id : INT32_MAX;
}

static int read_affinity(const struct host *host, const char *target, struct buf *out)
{
	struct task task;

	if (!task_read(&(struct task_view){ host->root }, id_of(target), &task))
		return -ENOENT;
	cpuset_format(&task.affinity, out);
	return 0;
}

static int write_affinity(UNUSED const struct host *host, const char *target, const char *value,
			  struct error *err)
{
	struct cpuset cpus;
	int rc = cpuset_parse(value, &cpus, err);

	if (rc < 0)
		return rc;
	rc = cpuset_set_affinity(id_of(target), &cpus);
	if (rc < 0)
		return error_system(err, rc == -ESRCH ? ENOENT : -rc, "cannot move thread %s to %s",
				    target, cpuset_label(&cpus).text);
	return 0;
}

const struct knob_access thread_affinity_access = { read_affinity, write_affinity };

static int read_cgroup(const struct host *host, const char *target, struct buf *out)
{
	return cgroup_of(host->root, id_of(target), NULL, out);
}

static int write_cgroup(const struct host *host, const char *target, const char *folder,
			struct error *err)
{
	bool is_joining = str_equal(folder, CGROUP_QUIET_PROCESSES);

	if (is_joining)
		mkdir(CGROUP_QUIET_PROCESSES, 0755);

	int rc = cgroup_join(host->root, folder, id_of(target));
	/* systemd removes a scope once it is empty, so a process may have no cgroup to return to.
	 */
	if (!is_joining && (rc == -ENOENT || rc == -EBUSY))
		rc = cgroup_join(host->root, CGROUP_TOP, id_of(target));
	if (rc < 0)
		return error_system(err, rc == -ESRCH ? ENOENT : -rc,
				    "cannot move process %s to %.300s", target, folder);
	return 0;
}

const struct knob_access process_cgroup_access = { read_cgroup, write_cgroup };

void access_for_each_joined(const char *root, void (*visit)(void *context, pid_t pid),
			    void *context)
{
	static const char *const folders[] = { CGROUP_QUIET_PROCESSES, CGROUP_QUIET };
	AUTO_BUF struct buf list = { 0 };
	uint64_t pid;

	FOR_EACH(folder, folders, ARRAY_SIZE(folders)) {
		kfile_read(root, &list, "%s/cgroup.procs", *folder);
		for (const char *at = buf_str(&list); scan_u64(&at, &pid); at += *at == '\n')
			if (pid)
				visit(context, (pid_t)pid);
	}
}
