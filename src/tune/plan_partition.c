/* The kernel accepts a partition that it cannot make, so every obstacle is looked for first. */
#include "tune/plan_partition.h"

#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/systemd.h"

#define WORKQUEUE_MASK_FILE "/sys/devices/virtual/workqueue/cpumask"

/*
 * On some kernels, making or removing a partition gives each unbound kworker all the CPUs that are
 * outside it, whatever the workqueue mask says. Linux 6.15 and 6.12.30 leave them alone.
 */
static bool resets_kworkers(const struct host *host)
{
	const char *patch = str_after(host->identity.kernel, "6.12.");
	uint64_t level;

	if (patch && scan_u64(&patch, &level))
		return level < 30;
	return host_kernel_is_before(host, 6, 15);
}

/* Returns false if a partition would undo what keeps the kworkers off some CPUs at present. */
static bool keeps_kworkers_confined(const struct planner *planner, struct error *why)
{
	const struct host *host = planner->host;
	struct cpuset other_quiet = cpuset_minus(&host->quiet, &planner->plan->quiet), mask;

	if (!resets_kworkers(host) ||
	    tune_changes_find(&planner->journal->changes, KNOB_PARTITION, ""))
		return true;
	if (!cpuset_is_empty(&other_quiet)) {
		error_format(why, "this kernel would then move unbound kworkers to %s",
			     cpuset_label(&other_quiet).text);
		return false;
	}
	if (kfile_mask(host->root, &mask, WORKQUEUE_MASK_FILE) < 0 ||
	    cpuset_overlaps(&host->isolated, &planner->plan->quiet))
		return true;

	/* Restoring a mask that we have changed replaces the kworkers. */
	struct cpuset kept_off = cpuset_minus(&host->online, &mask);
	if (cpuset_is_empty(&kept_off) || (cpuset_overlaps(&mask, &planner->plan->quiet) &&
					   planner_wants(planner, KNOB_WORKQUEUE_MASK)))
		return true;
	error_format(why, "unbound kworkers are kept off some CPUs already, and this kernel would "
			  "let them back on when the partition is removed");
	return false;
}

static bool has_fitting_kernel(const struct planner *planner, struct error *why)
{
	const struct host *host = planner->host;
	AUTO_BUF struct buf controllers = { 0 };
	bool is_named = planner->request->choice.with[KNOB_PARTITION];

	kfile_read(host->root, &controllers, CGROUP_TOP "/cgroup.controllers");
	if (!str_has_word(buf_str(&controllers), "cpuset"))
		error_format(why, "the cpuset controller is not on cgroup v2");
	else if (cpuset_overlaps(&host->isolated_at_boot, &planner->plan->quiet))
		error_format(why, "isolcpus= has isolated CPUs among these already");
	else if (!is_named && host_kernel_is_before(host, 6, 1))
		error_format(why, "isolated partitions came with Linux 6.1");
	else
		return is_named || keeps_kworkers_confined(planner, why);
	return false;
}

static bool are_cpus_free(const struct planner *planner, struct error *why)
{
	const char *root = planner->host->root;
	AUTO_KFILE_LIST struct kfile_list files = kfile_glob(root, CGROUP_TOP "/*/cpuset.cpus");
	struct cpuset cpus;

	FOR_EACH(path, files.paths, files.count)
		if (!cgroup_is_within(*path, CGROUP_QUIET) &&
		    kfile_cpus(root, &cpus, "%s", *path) == 0 &&
		    cpuset_overlaps(&cpus, &planner->plan->quiet)) {
			error_format(why, "%.300s has some of these CPUs", *path);
			return false;
		}
	kfile_cpus(root, &cpus, CGROUP_QUIET "/cpuset.cpus");
	if (kfile_exists(root, CGROUP_QUIET) && !cpuset_equal(&cpus, &planner->plan->quiet) &&
	    !tune_changes_find(&planner->journal->changes, KNOB_CPUSET, "")) {
		error_format(why, CGROUP_QUIET " exists already, without these CPUs");
		return false;
	}
	return true;
}

/* A process is in a partition with all of its threads, or with none. */
static bool can_take_workload(const struct planner *planner, const struct tune_workload *workload,
			      struct error *why)
{
	bool is_named = planner->request->choice.with[KNOB_PARTITION];

	if (tune_workload_is_split(workload) && (!is_named || workload->elsewhere_count)) {
		error_format(why,
			     "it would also take in the workload's threads that are not pinned "
			     "to these CPUs");
		return false;
	}
	return tune_workload_can_move(workload, planner, why);
}

static int add_step(struct planner *planner, enum knob_id id, const char *old_value,
		    const char *new_value)
{
	AUTO_BUF struct buf now = { 0 };

	if (knob_read(knob_get(id), planner->host, "", &now) == 0 &&
	    knob_values_equal(knob_get(id), planner->host, buf_str(&now), new_value))
		return 0;
	/* A partition of the other type is what a roll-back must return to. */
	if (id == KNOB_PARTITION && str_has_word("root isolated", buf_str(&now)))
		old_value = buf_str(&now);
	if (!tune_changes_add(&planner->plan->changes, id, "", old_value, new_value))
		return error_no_memory(planner->err);
	return 0;
}

static int add_processes(struct planner *planner, const struct tune_workload *workload)
{
	AUTO_BUF struct buf folder = { 0 };
	struct task task;

	FOR_EACH(thread, workload->threads, workload->count) {
		if (thread->id != thread->process ||
		    !task_read(&planner->tasks, thread->id, &task) ||
		    cgroup_of(planner->host->root, thread->id, NULL, &folder) < 0 ||
		    cgroup_is_within(folder.data, CGROUP_QUIET))
			continue;

		struct tune_change *change = tune_changes_add_task(
			&planner->plan->changes, KNOB_PROCESS_CGROUP, thread->id, &task,
			folder.data, CGROUP_QUIET_PROCESSES);
		if (!change)
			return error_no_memory(planner->err);
		change->is_workload = true;
	}
	return 0;
}

/* Without balancing, the threads of a workload that pins none would all stay on one CPU. */
static const char *choose_type(struct planner *planner, const struct tune_workload *workload)
{
	const struct tune_change *known =
		tune_changes_find(&planner->journal->changes, KNOB_PARTITION, "");

	if (planner->request->balances)
		return "root";
	if (workload->count > 1 && !workload->pinned_count &&
	    cpuset_count(&planner->plan->quiet) > 1) {
		planner_note(planner,
			     "The workload pins none of its threads, so the scheduler will "
			     "go on balancing them over the quiet CPUs.");
		return "root";
	}
	return known ? known->action.new_value : "isolated";
}

static int add_steps(struct planner *planner, const struct tune_workload *workload)
{
	AUTO_BUF struct buf cpus = { 0 };
	const char *type = choose_type(planner, workload);
	int rc = add_step(planner, KNOB_CPUSET_CONTROLLER, "off", "on");

	cpuset_format(&planner->plan->quiet, &cpus);
	if (rc == 0)
		rc = add_step(planner, KNOB_CPUSET, "", buf_str(&cpus));
	if (rc == 0)
		rc = add_processes(planner, workload);
	if (rc == 0)
		rc = add_step(planner, KNOB_PARTITION, "member", type);
	if (systemd_is_running(planner->host->root) && planner->purpose == TUNE_FOR_NOW)
		planner_note(planner,
			     "A unit whose CPUAffinity= has only quiet CPUs will not start "
			     "unless it also has Slice=quiet.slice.");
	return rc;
}

/* Whether someone else has made the same partition, as the units of `tune export systemd` do. */
static bool is_inherited(const struct planner *planner)
{
	AUTO_BUF struct buf folder = { 0 };

	return cgroup_partition_of(planner->host->root, cpuset_next(&planner->plan->quiet, 0),
				   &folder) &&
	       str_equal(folder.data, CGROUP_QUIET) &&
	       !tune_changes_find(&planner->journal->changes, KNOB_PARTITION, "");
}

int plan_partition(struct planner *planner, const struct tune_workload *workload,
		   bool *has_partition)
{
	struct cpuset partitioned = cgroup_partition_cpus(planner->host->root);
	struct cpuset balanced = cpuset_minus(&planner->plan->quiet, &planner->host->isolated);
	struct error why = { "you have left it out" };

	*has_partition = planner_wants(planner, KNOB_PARTITION) &&
			 has_fitting_kernel(planner, &why) && are_cpus_free(planner, &why) &&
			 can_take_workload(planner, workload, &why);
	if (*has_partition && is_inherited(planner))
		return add_processes(planner, workload);
	if (*has_partition)
		return add_steps(planner, workload);
	if (workload->count && cpuset_overlaps(&partitioned, &planner->plan->quiet) &&
	    workload->pinned_count < workload->count && !planner->plan->refusal.text[0])
		error_format(&planner->plan->refusal,
			     "the CPUs are in a partition that the workload cannot join, as %.300s",
			     why.text);
	if (planner->request->choice.with[KNOB_PARTITION])
		return error_set(planner->err, EINVAL,
				 "--with partition: no partition can be made, because %.400s",
				 why.text);
	if (!cpuset_is_empty(&balanced) && planner_wants(planner, KNOB_THREAD_AFFINITY))
		planner_note(planner,
			     "No partition is made, because %s. Each thread's affinity is changed "
			     "instead. Load balancing stays on, and a program can still pin itself "
			     "to the quiet CPUs.",
			     why.text);
	return 0;
}
