/* Reads a Slurm job's id and user from its processes, and finds a job's cgroup. */

#include "host/owner_slurm.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/owner_path.h"

/* A job may have thousands of steps and processes, and the first few tell enough. */
#define LIST_LIMIT 8
#define PROCESSES_PER_LIST 4

struct processes {
	pid_t ids[LIST_LIMIT * PROCESSES_PER_LIST];
	size_t count;
};

static void add_first_processes(const struct task_view *tasks, const char *file,
				struct processes *out)
{
	AUTO_CLOSE int fd = kfile_open(tasks->root, O_RDONLY, "%s", file);
	char text[128] = "";
	const char *at = text;
	uint64_t pid;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return;
	for (int i = 0; i < PROCESSES_PER_LIST && scan_u64(&at, &pid) && *at++ == '\n'; i++)
		out->ids[out->count++] =
			task_view_id(tasks, &(struct task_ids){ .tid = (pid_t)pid });
}

/* The folder has only names that root chose, so it holds no pattern. */
static struct processes list_processes(const struct task_view *tasks, const char *folder,
				       const char *pattern)
{
	AUTO_KFILE_LIST struct kfile_list files =
		kfile_glob(tasks->root, "%s/%s/cgroup.procs", folder, pattern);
	struct processes processes = { 0 };

	FOR_EACH(file, files.paths, files.count)
		if (processes.count + PROCESSES_PER_LIST <= ARRAY_SIZE(processes.ids))
			add_first_processes(tasks, *file, &processes);
	return processes;
}

bool owner_slurm_read_id(const struct task_view *tasks, const char *folder,
			 char id[OWNER_JOB_ID_SIZE])
{
	struct processes daemons = list_processes(tasks, folder, "step_*/slurm");
	AUTO_BUF struct buf command = { 0 };

	FOR_EACH(daemon, daemons.ids, daemons.count) {
		uint64_t number;

		buf_clear(&command);
		task_read_command(tasks, *daemon, &command);

		const char *rest = str_after(buf_str(&command), "slurmstepd: [");
		if (rest && scan_u64(&rest, &number) && number <= UINT32_MAX && *rest == '.') {
			str_format(id, OWNER_JOB_ID_SIZE, "%ju", (uintmax_t)number);
			return true;
		}
	}
	return false;
}

/* The extern step has root's processes in every job: its sleep, and an sshd that it has adopted. */
static bool is_roots_job(const struct task_view *tasks, const char *folder)
{
	struct processes processes = list_processes(tasks, folder, "step_[!e]*/user/task_*");
	struct task task;

	FOR_EACH(process, processes.ids, processes.count)
		if (task_read(tasks, *process, &task) && !task.uid &&
		    !str_equal(task.name, "slurmstepd"))
			return true;
	return false;
}

/*
 * Some of a job's processes are root's: Slurm's own until they change their user, and whatever sudo
 * starts. A rootless container's have high uids. So the lowest uid other than root's is the user's.
 */
bool owner_slurm_read_uid(const struct task_view *tasks, const char *folder, uid_t *uid)
{
	struct processes processes = list_processes(tasks, folder, "step_*/user/task_*");
	struct task task;

	*uid = 0;
	FOR_EACH(process, processes.ids, processes.count)
		if (task_read(tasks, *process, &task) && task.uid && (!*uid || task.uid < *uid))
			*uid = task.uid;
	return *uid || is_roots_job(tasks, folder);
}

static bool is_job(const struct task_view *tasks, const char *folder, const char *id)
{
	struct owner_path parsed =
		owner_path_verify(tasks->root, cgroup_path_of_folder(tasks->root, folder));
	char number[OWNER_JOB_ID_SIZE];

	if (parsed.manager != OWNER_SLURM)
		return false;
	return str_equal(parsed.id, id) ||
	       (owner_path_is_sluid(parsed.id) && owner_slurm_read_id(tasks, folder, number) &&
		str_equal(number, id));
}

bool owner_slurm_search(const char *root, bool (*visit)(void *context, const char *folder),
			void *context)
{
	/* On v1, the freezer is Slurm's way to track processes, and a cpuset is optional. */
	static const char *const patterns[] = {
		"*.slice/*slurmstepd.scope/*/",
		"freezer/slurm*/uid_*/job_*/",
		"cpuset/slurm*/uid_*/job_*/",
	};
	AUTO_BUF struct buf folder = { 0 };

	FOR_EACH(pattern, patterns, ARRAY_SIZE(patterns)) {
		AUTO_KFILE_LIST struct kfile_list folders =
			kfile_glob(root, "/sys/fs/cgroup/%s", *pattern);

		FOR_EACH(candidate, folders.paths, folders.count) {
			buf_clear(&folder);
			buf_add(&folder, *candidate, strlen(*candidate) - 1);
			if (!folder.failed && visit(context, folder.data))
				return true;
		}
	}
	return false;
}

struct wanted_job {
	const struct task_view *tasks;
	const char *id;
	struct buf *folder;
};

static bool take_if_wanted(void *context, const char *folder)
{
	struct wanted_job *wanted = context;

	if (!is_job(wanted->tasks, folder, wanted->id))
		return false;
	buf_clear(wanted->folder);
	buf_puts(wanted->folder, folder);
	return true;
}

bool owner_slurm_find(const struct task_view *tasks, const char *id, struct buf *folder)
{
	return owner_slurm_search(tasks->root, take_if_wanted,
				  &(struct wanted_job){ tasks, id, folder }) &&
	       !folder->failed;
}
