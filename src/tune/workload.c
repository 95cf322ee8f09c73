/* Finds the workload's threads and their pins. */
#include "tune/workload.h"

#include <string.h>

#include "host/cgroup.h"
#include "host/owner_path.h"
#include "host/systemd.h"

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

static bool can_leave(const char *root, const char *folder, struct error *why)
{
	struct owner_path owner = owner_path_parse(cgroup_path_of_folder(root, folder));
	const char *suffix = strrchr(owner.id, '.');

	if (cgroup_is_within(folder, CGROUP_QUIET) || owner.manager == OWNER_NONE)
		return true;
	if (owner.manager != OWNER_SYSTEMD) {
		error_format(why, "the workload would escape from its %s", owner_path_kind(&owner));
		return false;
	}
	if (*root || !suffix || !str_equal(suffix, ".service") ||
	    (!owner.is_users && systemd_main_process(owner.id)))
		return true;
	error_format(why, "systemd might stop %.200s once its cgroup is empty", owner.id);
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
		if (!can_leave(planner->host->root, buf_str(&folder), why))
			return false;
		buf_clear(&checked);
		buf_puts(&checked, buf_str(&folder));
	}
	return true;
}
