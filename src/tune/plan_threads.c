/*
 * Plans each thread's affinity. A partition moves threads by itself, but it also resets pins:
 * before Linux 6.2 all of them, and later still those that the kernel has set. So a plan with a
 * partition lists every thread, and apply and undo set those that the kernel has not left as
 * planned.
 */
#include "base/duration.h"
#include "host/cgroup.h"
#include "tune/plan_partition.h"

#define LOOP_CHECK_NS (100 * NS_PER_MS)

struct thread_planner {
	struct planner *planner;
	const struct tune_workload *workload;
	bool has_partition, lists_all;
	struct tune_names evicted; /* user threads that are pinned to the quiet CPUs */
	size_t seen;
	int rc;
};

static void add_name(struct tune_names *names, pid_t id, const struct task *task)
{
	char number[16];

	STR_FORMAT(number, "%d", id);
	tune_names_add(names, number, task->name);
}

static bool is_realtime_loop(const struct planner *planner, pid_t id, const struct task *task)
{
	struct task later;

	if (!task->is_realtime || task->state != 'R')
		return false;
	sleep_ns(LOOP_CHECK_NS);
	return task_read(&planner->tasks, id, &later) && later.state == 'R' &&
	       later.sleeps == task->sleeps;
}

static void refuse_realtime_loop(struct thread_planner *threads, pid_t id, const struct task *task)
{
	struct tune_plan *plan = threads->planner->plan;

	if (!plan->refusal.text[0] && is_realtime_loop(threads->planner, id, task))
		error_format(&plan->refusal,
			     "thread %d (%s) is real-time and never sleeps, so it would starve the "
			     "CPU that it is moved to; name its process with -p, or stop it",
			     id, task->name);
}

/* Where a thread goes whose affinity has no other CPU. Empty if it is to stay. */
static struct cpuset find_refuge(struct thread_planner *threads, pid_t id, const struct task *task)
{
	const struct planner *planner = threads->planner;
	struct cpuset refuge = planner->plan->housekeeping, allowed;
	AUTO_BUF struct buf folder = { 0 };

	if (cgroup_cpus_of(planner->host->root, id, &allowed, &folder)) {
		if (cgroup_is_within(folder.data, CGROUP_QUIET))
			return (struct cpuset){ 0 };
		if (!threads->has_partition)
			refuge = cpuset_common(&refuge, &allowed);
	}
	if (cpuset_is_empty(&refuge)) {
		add_name(&planner->plan->stuck_threads, id, task);
	} else if (!task->is_kernel) {
		add_name(&threads->evicted, id, task);
		refuse_realtime_loop(threads, id, task);
	}
	return refuge;
}

static struct cpuset place_other(struct thread_planner *threads, pid_t id, const struct task *task)
{
	const struct planner *planner = threads->planner;
	struct cpuset rest = cpuset_minus(&task->affinity, &planner->plan->avoided);

	/* The kernel keeps an IRQ's thread on the CPU of that IRQ. */
	if (!cpuset_overlaps(&task->affinity, &planner->plan->avoided) ||
	    (task_is_irq_thread(task->name, task->is_kernel) && !threads->has_partition))
		return task->affinity;
	if (cpuset_overlaps(&rest, &planner->host->online)) {
		if (!task->is_kernel && cpuset_has(&planner->plan->avoided, task->cpu))
			refuse_realtime_loop(threads, id, task);
		return rest;
	}

	struct cpuset refuge = find_refuge(threads, id, task);
	return cpuset_is_empty(&refuge) ? task->affinity : refuge;
}

static struct cpuset place_own(struct thread_planner *threads,
			       const struct tune_workload_thread *own, const struct task *task)
{
	if (own->pin)
		return *own->pin;
	if (tune_workload_is_split(threads->workload) && !threads->has_partition)
		return place_other(threads, own->id, task);
	return threads->planner->plan->quiet;
}

static void plan_thread(void *context, pid_t id, UNUSED const struct task *listed)
{
	struct thread_planner *threads = context;
	const struct planner *planner = threads->planner;
	const struct tune_workload_thread *own = tune_workload_find(threads->workload, id);
	struct task task;

	if (threads->rc < 0 || !task_read(&planner->tasks, id, &task))
		return;
	threads->seen++;
	if (task.is_bound) {
		struct cpuset outside = cpuset_minus(&task.affinity, &planner->plan->quiet);

		planner->plan->bound_threads += cpuset_is_empty(&outside);
		return;
	}
	if (task.process == planner->tasks.our_id)
		return;

	struct cpuset cpus = own ? place_own(threads, own, &task) : place_other(threads, id, &task);
	if (cpuset_equal(&cpus, &task.affinity) && !threads->lists_all && !own)
		return;

	struct tune_change *change =
		tune_changes_add_thread(&planner->plan->changes, id, &task, &task.affinity, &cpus);
	if (change)
		change->is_workload = own;
	else
		threads->rc = error_no_memory(planner->err);
}

static int check_workload(const struct planner *planner, const struct tune_workload *workload)
{
	if (planner->request->workload == 1)
		return error_set(planner->err, EINVAL,
				 "-p: every process descends from process 1, so it is no workload");
	if (workload->elsewhere_count && !workload->pinned_count)
		return error_set(planner->err, EINVAL,
				 "-p: the workload is pinned, but not to %s; pin its critical "
				 "threads there first, or choose their CPUs with -c",
				 cpuset_label(&planner->plan->quiet).text);
	if (workload->count && !planner_wants(planner, KNOB_THREAD_AFFINITY) &&
	    !planner_wants(planner, KNOB_PARTITION))
		planner_note(planner, "No thread is moved, and so the workload is not either.");
	return 0;
}

static void add_notes(struct planner *planner, const struct thread_planner *threads)
{
	const struct tune_names *evicted = &threads->evicted;
	const struct tune_change *type = NULL;

	if (evicted->count)
		planner_note(planner,
			     "%zu pinned thread%s will be moved off the quiet CPUs: %s. To keep a "
			     "program there, name it with -p.",
			     evicted->count, evicted->count == 1 ? "" : "s",
			     buf_str(&evicted->text));
	FOR_EACH(change, planner->plan->changes.list, planner->plan->changes.count)
		if (tune_change_is(change, KNOB_PARTITION))
			type = change;
	if (type && str_equal(type->action.new_value, "isolated") &&
	    cpuset_count(&planner->plan->quiet) > 1)
		planner_note(planner,
			     "The scheduler will not spread threads over the quiet CPUs, so "
			     "pin each one, or use --balance.");
	if (!planner->plan->refusal.text[0] &&
	    (!threads->seen || planner->tasks.in_pid_namespace) && !*planner->host->root)
		error_format(
			&planner->plan->refusal,
			"quietcore is in a container, and cannot see the machine's threads; run "
			"it on the host");
}

int plan_threads(struct planner *planner)
{
	AUTO_TUNE_WORKLOAD struct tune_workload workload = { 0 };
	struct thread_planner threads = { planner, &workload };
	int rc = tune_workload_read(&workload, planner);

	if (rc == 0)
		rc = check_workload(planner, &workload);
	if (rc == 0)
		rc = plan_partition(planner, &workload, &threads.has_partition);
	if (rc < 0 || (!threads.has_partition && !planner_wants(planner, KNOB_THREAD_AFFINITY)))
		return rc;
	threads.lists_all = tune_changes_reset_threads(&planner->plan->changes) ||
			    !cpuset_equal(&planner->plan->avoided, &planner->plan->quiet);
	task_for_each(&planner->tasks, plan_thread, &threads);
	add_notes(planner, &threads);
	buf_free(&threads.evicted.text);
	return threads.rc;
}
