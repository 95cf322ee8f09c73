/* Finds the workload's threads and their pins. */
#include "tune/workload.h"

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/owner.h"

struct listing {
	struct tune_workload *workload;
	const struct planner *planner;
	bool has_failed;
};

/* If an earlier apply has moved the thread away for want of -p, its old pin counts. */
static struct cpuset own_affinity(const struct planner *planner, pid_t id, const struct task *task)
{
	const struct tune_change *known =
		tune_changes_find_task(&planner->journal->changes, KNOB_THREAD_AFFINITY, id, task);
	struct cpuset given, own;

	if (known && knob_parse_cpus(known->knob, known->action.new_value, &given) &&
	    cpuset_equal(&given, &task->affinity) && !known->is_workload &&
	    knob_parse_cpus(known->knob, known->action.old_value, &own))
		return own;
	return task->affinity;
}

static void add_thread(void *context, pid_t pid, pid_t id, UNUSED const struct task *listed)
{
	struct listing *listing = context;
	const struct planner *planner = listing->planner;
	struct tune_workload *workload = listing->workload;
	struct task task;

	if (pid == planner->tasks.our_id || !task_read(&planner->tasks, id, &task))
		return;

	struct cpuset affinity = own_affinity(planner, id, &task);
	struct cpuset usable = cpuset_common(&affinity, &planner->host->online);
	struct cpuset outside = cpuset_minus(&usable, &planner->plan->quiet);
	struct cpuset shunned = cpuset_minus(&planner->plan->housekeeping, &usable);
	struct tune_workload_thread *thread = ARRAY_PUSH(workload->threads, workload->count);
	if (!thread) {
		listing->has_failed = true;
		return;
	}
	*thread = (struct tune_workload_thread){ id, pid };
	if (!cpuset_is_empty(&outside)) {
		thread->is_pinned_elsewhere = !cpuset_is_empty(&shunned);
		return;
	}
	thread->pin = malloc(sizeof(*thread->pin));
	if (thread->pin)
		*thread->pin = usable;
	else
		listing->has_failed = true;
}

static int compare_threads(const void *left, const void *right)
{
	const struct tune_workload_thread *a = left, *b = right;

	return COMPARE(a->id, b->id);
}

static void add_process(struct listing *listing, pid_t pid)
{
	struct tune_workload *workload = listing->workload;

	if (tune_workload_find(workload, pid))
		return;
	task_for_each_in_tree(&listing->planner->tasks, pid, add_thread, listing);
	ARRAY_SORT(workload->threads, workload->count, compare_threads);
}

/* A process may have been listed before its ancestor was. */
static void count_each_once(struct tune_workload *workload)
{
	size_t kept = 0;

	FOR_EACH(thread, workload->threads, workload->count) {
		if (kept && workload->threads[kept - 1].id == thread->id) {
			free(thread->pin);
			continue;
		}
		workload->pinned_count += thread->pin != NULL;
		workload->elsewhere_count += thread->is_pinned_elsewhere;
		workload->threads[kept++] = *thread;
	}
	workload->count = kept;
}

int tune_workload_read(struct tune_workload *out, const struct planner *planner)
{
	const struct tune_changes *known = &planner->journal->changes;
	struct listing listing = { out, planner };
	struct task task;
	int64_t id;

	if (planner->request->workload)
		add_process(&listing, planner->request->workload);
	FOR_EACH(change, known->list, known->count)
		if (change->is_workload && parse_i64(change->action.target, 1, INT32_MAX, &id) &&
		    task_read(&planner->tasks, (pid_t)id, &task) &&
		    task.start_ns == change->start_ns)
			add_process(&listing, task.process);
	count_each_once(out);
	return listing.has_failed ? error_no_memory(planner->err) : 0;
}

void tune_workload_free(struct tune_workload *workload)
{
	FOR_EACH(thread, workload->threads, workload->count)
		free(thread->pin);
	free(workload->threads);
	*workload = (struct tune_workload){ 0 };
}

const struct tune_workload_thread *tune_workload_find(const struct tune_workload *workload,
						      pid_t id)
{
	const struct tune_workload_thread key = { id };

	if (!workload->count)
		return NULL;
	return bsearch(&key, workload->threads, workload->count, sizeof(key), compare_threads);
}

bool tune_workload_is_split(const struct tune_workload *workload)
{
	return workload->pinned_count && workload->pinned_count < workload->count;
}

/* Whether a process other than the workload's and this one stays in the cgroup. */
static bool keeps_a_process(const struct tune_workload *workload, const struct planner *planner,
			    const char *folder)
{
	AUTO_BUF struct buf list = { 0 };
	uint64_t pid;

	kfile_read(planner->host->root, &list, "%s/cgroup.procs", folder);
	for (const char *at = buf_str(&list); scan_u64(&at, &pid); at += *at == '\n')
		if ((pid_t)pid != planner->tasks.our_id &&
		    !tune_workload_find(workload, (pid_t)pid))
			return true;
	return false;
}

/*
 * systemd stops and limits a unit through its cgroup, and removes a scope that is empty. So a
 * process may leave only a unit that has merely started it, such as a login session.
 */
static bool can_leave(const struct tune_workload *workload, const struct planner *planner,
		      const char *folder, struct error *why)
{
	const char *root = planner->host->root, *path = cgroup_path_of_folder(root, folder);
	struct owner_path parsed = owner_path_parse(path);
	AUTO_BUF struct buf ours = { 0 };
	struct owner owner;

	if (cgroup_is_within(folder, CGROUP_QUIET) || parsed.manager == OWNER_NONE)
		return true;
	if (parsed.manager != OWNER_SYSTEMD) {
		error_format(why, "the workload would escape from its %s",
			     owner_path_kind(&parsed));
		return false;
	}
	owner_of_cgroup_unnamed(root, path, &owner);
	cgroup_of(root, 0, NULL, &ours);
	if ((owner_starts_others(&owner) || str_equal(folder, buf_str(&ours))) &&
	    keeps_a_process(workload, planner, folder))
		return true;
	error_format(why,
		     "the workload would leave its unit %.200s, which could then neither stop nor "
		     "limit it (a unit can join the partition with Slice=quiet.slice)",
		     parsed.id);
	return false;
}

bool tune_workload_can_move(const struct tune_workload *workload, const struct planner *planner,
			    struct error *why)
{
	AUTO_BUF struct buf folder = { 0 }, checked = { 0 };

	FOR_EACH(thread, workload->threads, workload->count) {
		if (thread->id != thread->process ||
		    cgroup_of(planner->host->root, thread->id, NULL, &folder) < 0 ||
		    str_equal(buf_str(&folder), buf_str(&checked)))
			continue;
		if (!can_leave(workload, planner, buf_str(&folder), why))
			return false;
		buf_clear(&checked);
		buf_puts(&checked, buf_str(&folder));
	}
	return true;
}
