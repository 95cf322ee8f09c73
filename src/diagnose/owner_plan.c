/* Looks at every thread of an owner, and at what its cgroup can do. */

#include "diagnose/owner_plan.h"

#include <fnmatch.h>
#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/cgroup_threads.h"
#include "result/owner_table.h"

#define V2_MOUNT "/sys/fs/cgroup"

static bool is_shared(const struct diagnose_context *context, const struct owner *owner)
{
	const struct noise_workload *workload = &context->noise->workload;
	char cgroup[OWNER_CGROUP_SIZE];
	struct owner own;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (owner_equal(&thread->owner, owner))
			return true;
	owner_of_thread(context->tasks, context->tasks->our_id, cgroup, &own);
	return owner_equal(&own, owner) || owner_equal(&workload->owner, owner) ||
	       owner_table_is_shared(context->noise->owner_table, owner);
}

static bool holds_workload(const struct noise_workload *workload,
			   const struct cgroup_threads *threads)
{
	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (cgroup_threads_folder_of(threads, thread->ids.tid))
			return true;
	return cgroup_threads_folder_of(threads, workload->pid);
}

/* Sets the plan's `allowed` if all threads have the same affinity. */
static enum owner_plan_outcome compare_threads(const struct task_view *tasks,
					       const struct cgroup_threads *threads,
					       struct owner_plan *plan)
{
	struct task task;

	FOR_EACH(member, threads->members, threads->count) {
		if (!task_read(tasks, member->id, &task))
			continue;
		if (cpuset_is_empty(&plan->allowed))
			plan->allowed = task.affinity;
		if (task.is_realtime || task.is_deadline ||
		    !cpuset_equal(&task.affinity, &plan->allowed))
			return OWNER_PLAN_MIXED;
	}
	return cpuset_is_empty(&plan->allowed) ? OWNER_PLAN_UNSEEN : OWNER_PLAN_CONFINE;
}

static enum owner_plan_outcome survey(const struct diagnose_context *context, pid_t id,
				      struct owner_plan *plan)
{
	const struct task_view *tasks = context->tasks;
	AUTO_CGROUP_THREADS struct cgroup_threads threads = { 0 };
	AUTO_BUF struct buf folder = { 0 };
	char path[OWNER_CGROUP_SIZE];

	/* libvirt pins each of a machine's cgroups by itself. */
	STR_COPY(path, plan->cgroup);
	if (plan->parsed.manager != OWNER_LIBVIRT)
		path[plan->parsed.length] = '\0';
	/* In a container, the same path may lead to another cgroup, and systemctl to another init.
	 */
	if (tasks->in_pid_namespace || !tasks->has_our_ids ||
	    !cgroup_find_folder(tasks->root, path, &folder))
		return OWNER_PLAN_UNSEEN;
	if (cgroup_threads_read(tasks->root, folder.data, &threads) < 0 || threads.error ||
	    threads.has_hidden || (id && !cgroup_threads_folder_of(&threads, id)))
		return OWNER_PLAN_UNSEEN;
	if (holds_workload(&context->noise->workload, &threads))
		return OWNER_PLAN_NONE;
	return compare_threads(tasks, &threads, plan);
}

static bool has_cpuset(const char *root, const char *path, size_t length)
{
	AUTO_BUF struct buf controllers = { 0 };

	kfile_read(root, &controllers, V2_MOUNT "%.*s/cgroup.controllers", (int)length, path);
	return str_has_word(buf_str(&controllers), "cpuset");
}

static enum owner_plan_outcome check_controller(const struct host *host,
						const struct owner_plan *plan)
{
	const struct owner_path *parsed = &plan->parsed;

	/* A user's systemd has only the controllers that were delegated to it. */
	if (!has_cpuset(host->root, plan->cgroup, parsed->is_users ? parsed->vouched_length : 0))
		return OWNER_PLAN_NO_CPUSET;
	/*
	 * systemd switches the controller on for the unit's whole slice. Before Linux 6.2, that
	 * resets the affinity of every thread there.
	 */
	if (!has_cpuset(host->root, plan->cgroup, parsed->length) &&
	    !host_kernel_is_from(host, 6, 2))
		return OWNER_PLAN_UNPINS;
	return OWNER_PLAN_CONFINE;
}

/* A scope does not come back under its name, and we cannot speak for a user's own runtime. */
static bool has_lasting_setting(const struct owner_plan *plan)
{
	const struct owner_path *parsed = &plan->parsed;

	if (parsed->manager != OWNER_SYSTEMD)
		return !parsed->is_users;
	/* systemctl would take a leading dash for a flag, and a slash would split the target. */
	return fnmatch("[!-]*.service", parsed->id, 0) == 0 && !strchr(plan->owner.user, '/') &&
	       !owner_starts_others(&plan->owner);
}

/* A sum's cgroup is the nearest that holds all of its threads, and that may be another owner's. */
static bool is_owners_cgroup(const struct owner_plan *plan)
{
	const struct owner_path *parsed = &plan->parsed;

	return parsed->manager != OWNER_NONE &&
	       str_equal(plan->owner.kind, owner_path_kind(parsed)) &&
	       (parsed->manager != OWNER_SYSTEMD || str_equal(plan->owner.name, parsed->id));
}

static enum owner_plan_outcome decide(const struct diagnose_context *context,
				      const struct cpuset *disturbed, pid_t id,
				      struct owner_plan *plan)
{
	struct cpuset housekeeping =
		isolation_plan_housekeeping(&context->plan, context->host, disturbed);
	enum owner_path_manager manager = plan->parsed.manager;

	if (!is_owners_cgroup(plan) || is_shared(context, &plan->owner))
		return OWNER_PLAN_NONE;
	if (manager == OWNER_SLURM || manager == OWNER_KUBERNETES)
		return OWNER_PLAN_MANAGED;
	if (!has_lasting_setting(plan) || cpuset_is_empty(&housekeeping))
		return OWNER_PLAN_NONE;

	enum owner_plan_outcome outcome = survey(context, id, plan);
	if (outcome != OWNER_PLAN_CONFINE)
		return outcome;
	plan->target = cpuset_common(&plan->allowed, &housekeeping);
	if (cpuset_is_empty(&plan->target))
		return OWNER_PLAN_PINNED;
	/* The threads that are left keep off those CPUs, so the culprit pinned itself there. */
	if (!cpuset_overlaps(&plan->allowed, disturbed) ||
	    cpuset_equal(&plan->target, &plan->allowed))
		return OWNER_PLAN_MIXED;
	return manager == OWNER_SYSTEMD ? check_controller(context->host, plan)
					: OWNER_PLAN_CONFINE;
}

struct owner_plan owner_plan_make(const struct diagnose_context *context,
				  const struct candidate *candidate, pid_t id)
{
	const struct cause *cause = candidate->cause;
	const struct task_view *tasks = context->tasks;
	struct owner_plan plan = { .owner = cause->owner };

	STR_COPY(plan.cgroup, cause->cgroup);
	if (!owner_is_known(&plan.owner))
		owner_of_thread(tasks, id, plan.cgroup, &plan.owner);
	plan.parsed = owner_path_verify(tasks->root, plan.cgroup);
	plan.outcome = decide(context, &candidate->cpus, id, &plan);
	return plan;
}
