/*
 * Finds the selected cgroups and jobs, and notices when they change or end. It does without
 * host/owner.h, which needs json-c, as the collectd plugin links only the C library.
 */
#include "host/followed.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptors.h"
#include "base/kfile.h"
#include "host/cgroup_cpuset.h"
#include "host/cgroup_threads.h"
#include "host/owner_path.h"
#include "host/user.h"

/* The selection */

static int add_name(struct followed_selection *selection, const char *text, bool is_job,
		    struct error *err)
{
	struct followed_name *name = ARRAY_PUSH(selection->names, selection->count);

	if (!name)
		return error_no_memory(err);
	*name = (struct followed_name){ text, is_job };
	return 0;
}

int followed_select_cgroup(struct followed_selection *selection, const char *path,
			   struct error *err)
{
	if (!*path)
		return error_set(err, EINVAL, "the cgroup's path is empty");
	return add_name(selection, path, false, err);
}

int followed_select_job(struct followed_selection *selection, const char *id, struct error *err)
{
	bool is_number = *id && *id != '0' && !id[strspn(id, "0123456789")];

	if (str_equal(id, "all")) {
		selection->has_all_jobs = true;
		return 0;
	}
	if (!is_number && !owner_path_is_sluid(id))
		return error_set(err, EINVAL,
				 "'%.40s' is neither all nor a job's number, as squeue -o %%A "
				 "shows it",
				 id);
	return add_name(selection, id, true, err);
}

bool followed_selects_any(const struct followed_selection *selection)
{
	return selection->count || selection->has_all_jobs;
}

void followed_selection_free(struct followed_selection *selection)
{
	free(selection->names);
	*selection = (struct followed_selection){ 0 };
}

static int locate(const struct task_view *tasks, const struct followed_name *name,
		  struct buf *folder, struct error *err)
{
	AUTO_BUF struct buf for_perf = { 0 };

	if (name->is_job && owner_slurm_find(tasks, name->text, folder))
		return 0;
	if (name->is_job)
		return error_set(err, ENOENT,
				 "Slurm job %.32s has no cgroup on this machine; check that it "
				 "runs here (squeue -j), and that Slurm uses proctrack/cgroup",
				 name->text);

	/* On cgroup v1, the kernel counts perf events only for the cgroups of this hierarchy. */
	buf_printf(&for_perf, CGROUP_TOP "/perf_event/%s", name->text);

	int rc = kfile_exists(tasks->root, "%s/tasks", buf_str(&for_perf))
			 ? cgroup_threads_locate(tasks->root, buf_str(&for_perf), folder)
			 : cgroup_threads_locate(tasks->root, name->text, folder);
	if (rc == -ENOMEM)
		return error_no_memory(err);
	if (rc < 0)
		return error_set(err, ENOENT,
				 "there is no cgroup %.300s; give a path as /proc/PID/cgroup shows "
				 "it, or a folder under " CGROUP_TOP,
				 name->text);
	return 0;
}

int followed_check(const char *root, const struct followed_selection *selection, struct error *err)
{
	struct task_view tasks = task_view_read(root);
	AUTO_BUF struct buf folder = { 0 };

	FOR_EACH(name, selection->names, selection->count) {
		int rc = locate(&tasks, name, &folder, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* One entry */

const char *followed_id(const struct followed_cgroup *cgroup)
{
	return cgroup->is_job ? cgroup->job.id : cgroup->path;
}

struct followed_label followed_label(const struct followed_cgroup *cgroup)
{
	struct followed_label label;

	if (cgroup->is_job)
		STR_FORMAT(label.text, "Slurm job %s%s%s", cgroup->job.id,
			   cgroup->job.user[0] ? " of " : "", cgroup->job.user);
	else
		STR_FORMAT(label.text, "cgroup %s", cgroup->path);
	return label;
}

static void cgroup_free(struct followed_cgroup *cgroup)
{
	close_fd(&cgroup->fd);
	free(cgroup->folder);
	free(cgroup);
}
DEFINE_AUTO(struct followed_cgroup *, cgroup_free)

/* A removed folder can still be open, but has no files. */
bool followed_is_removed(const struct followed_cgroup *cgroup)
{
	struct stat status;

	return fstatat(cgroup->fd, "cgroup.procs", &status, 0) < 0 &&
	       (errno == ENOENT || errno == ENODEV);
}

/* A new job has no process yet, so what only its processes tell is asked for until it is known. */
static void name_job(const struct task_view *tasks, struct followed_cgroup *cgroup)
{
	struct owner_path parsed = owner_path_parse(cgroup->path);
	struct followed_job *job = &cgroup->job;

	if (!job->id[0])
		STR_COPY(job->id, parsed.id);
	if (owner_path_is_sluid(job->id))
		owner_slurm_read_id(tasks, cgroup->folder, job->id);
	if (!job->user[0] &&
	    (parsed.has_uid || owner_slurm_read_uid(tasks, cgroup->folder, &parsed.uid)))
		STR_COPY(job->user, user_read_local(tasks->root, parsed.uid).name);
}

static void refresh(const struct task_view *tasks, struct followed_cgroup *cgroup)
{
	struct cpuset cpus = { 0 };
	bool has_cpuset = cgroup_cpuset_read(tasks->root, cgroup->folder, &cpus);

	/* This comes last, as what was read above is wrong if the cgroup went meanwhile. */
	cgroup->has_ended = followed_is_removed(cgroup);
	if (cgroup->has_ended)
		return;
	cgroup->has_cpuset = has_cpuset;
	cgroup->cpus = cpus;
	if (cgroup->is_job)
		name_job(tasks, cgroup);
}

/* The list */

struct search {
	struct followed_list *list;
	struct task_view tasks;
};

/* A job on cgroup v1 has several folders, and two names may lead to one cgroup. */
static bool is_listed(const struct followed_list *list, const struct followed_cgroup *cgroup)
{
	FOR_EACH(other, list->cgroups, list->count)
		if ((*other)->is_job == cgroup->is_job &&
		    str_equal(followed_id(*other), followed_id(cgroup)))
			return true;
	return false;
}

static void add_cgroup(struct search *search, const char *folder, const struct followed_name *name)
{
	struct followed_list *list = search->list;
	AUTO(cgroup_free) struct followed_cgroup *cgroup = calloc(1, sizeof(*cgroup));

	/* base/memory.h reports a failed allocation, and the next update tries again. */
	if (!cgroup)
		return;
	cgroup->fd =
		descriptors_move_high(kfile_open(list->root, O_RDONLY | O_DIRECTORY, "%s", folder));
	if (cgroup->fd < 0 && cgroup->fd != -ENOENT)
		notices_report(list->notices, "a cgroup cannot be opened: %s\t(%s)",
			       strerror(-cgroup->fd), folder);
	cgroup->folder = strdup(folder);
	if (cgroup->fd < 0 || !cgroup->folder)
		return;
	cgroup->path = cgroup_path_of_folder(list->root, cgroup->folder);
	cgroup->selected_by = name;
	cgroup->is_job = !name || name->is_job;
	refresh(&search->tasks, cgroup);
	if (cgroup->has_ended || is_listed(list, cgroup))
		return;
	if (list->count == FOLLOWED_LIMIT) {
		notices_report(list->notices,
			       "only %d cgroups and jobs are followed at a time\t(%s is left out)",
			       FOLLOWED_LIMIT, followed_label(cgroup).text);
		return;
	}

	struct followed_cgroup **place = ARRAY_PUSH(list->cgroups, list->count);
	if (place)
		*place = MOVE(cgroup);
}

static void add_named(struct search *search, const struct followed_name *name)
{
	const struct followed_list *list = search->list;
	AUTO_BUF struct buf folder = { 0 };
	struct error unused;

	FOR_EACH(cgroup, list->cgroups, list->count)
		if ((*cgroup)->selected_by == name)
			return;

	int rc = locate(&search->tasks, name, &folder, &unused);
	if (rc == 0)
		add_cgroup(search, buf_str(&folder), name);
	else if (rc == -ENOENT)
		notices_report(list->notices,
			       "%s %s is not on this machine now; it is followed when it appears",
			       name->is_job ? "Slurm job" : "cgroup", name->text);
}

static bool add_job(void *context, const char *folder)
{
	struct search *search = context;
	const char *path = cgroup_path_of_folder(search->list->root, folder);

	FOR_EACH(cgroup, search->list->cgroups, search->list->count)
		if ((*cgroup)->is_job && str_equal((*cgroup)->path, path))
			return false;
	if (owner_path_verify(search->list->root, path).manager == OWNER_SLURM)
		add_cgroup(search, folder, NULL);
	return false;
}

static void drop(const struct followed_list *list, struct followed_cgroup *cgroup)
{
	list->forget(cgroup);
	cgroup_free(cgroup);
}

void followed_update(struct followed_list *list)
{
	size_t kept = 0;

	if (!followed_selects_any(list->selection))
		return;

	struct search search = { list, task_view_read(list->root) };
	FOR_EACH(cgroup, list->cgroups, list->count)
		if ((*cgroup)->has_ended) {
			drop(list, *cgroup);
		} else {
			refresh(&search.tasks, *cgroup);
			list->cgroups[kept++] = *cgroup;
		}
	list->count = kept;
	FOR_EACH(name, list->selection->names, list->selection->count)
		add_named(&search, name);
	if (list->selection->has_all_jobs)
		owner_slurm_search(list->root, add_job, &search);
}

void followed_clear(struct followed_list *list)
{
	FOR_EACH(cgroup, list->cgroups, list->count)
		drop(list, *cgroup);
	free(MOVE(list->cgroups));
	list->count = 0;
}
