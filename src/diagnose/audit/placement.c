/* The audit's rules for where threads and kernel work may run. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "diagnose/rules/advise.h"
#include "host/cgroup.h"
#include "host/user.h"

static void find_groups(const struct draft *draft, const char *mount, const char *file,
			struct audit_offenders *groups)
{
	AUTO_KFILE_LIST struct kfile_list found =
		kfile_glob(draft->host->root, "%s/*/%s", mount, file);
	struct cpuset balanced = cpuset_minus(&draft->candidate->cpus, &draft->host->isolated),
		      cpus;
	char name[64];

	FOR_EACH(path, found.paths, found.count) {
		if (kfile_cpus(draft->host->root, &cpus, "%s", *path) < 0 ||
		    !cpuset_overlaps(&cpus, &balanced) ||
		    !cpuset_overlaps(&cpus, &draft->housekeeping))
			continue;
		STR_COPY(name, *path + strlen(mount) + 1);
		*strchrnul(name, '/') = '\0';
		cpus = cpuset_common(&cpus, &balanced);
		audit_offenders_add(groups, &cpus, name);
	}
}

static void find_broken_partitions(const struct draft *draft, const char *mount,
				   struct audit_offenders *groups)
{
	AUTO_KFILE_LIST struct kfile_list found =
		kfile_glob(draft->host->root, "%s/*/cpuset.cpus.partition", mount);
	AUTO_BUF struct buf state = { 0 };
	struct cpuset cpus;
	char name[200];

	FOR_EACH(path, found.paths, found.count) {
		int length = (int)(strrchr(*path, '/') - *path);

		kfile_read(draft->host->root, &state, "%s", *path);
		kfile_cpus(draft->host->root, &cpus, "%.*s/cpuset.cpus", length, *path);
		STR_FORMAT(name, "%.*s is %s", length, *path, buf_str(&state));
		if (strstr(buf_str(&state), "invalid") &&
		    cpuset_overlaps(&cpus, &draft->candidate->cpus))
			audit_offenders_add(groups, &cpus, name);
	}
}

void audit_cpusets(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	const char *mount = cgroup_v2_mount(draft->host->root);
	AUTO_OFFENDERS struct audit_offenders groups = { 0 }, broken = { 0 };

	if (!mount && !kfile_exists(draft->host->root, "/sys/fs/cgroup/cpuset"))
		audit_cannot_read(inspection, "/sys/fs/cgroup");
	if (mount) {
		find_groups(draft, mount, "cpuset.cpus.effective", &groups);
		find_broken_partitions(draft, mount, &broken);
	}
	find_groups(draft, "/sys/fs/cgroup/cpuset", "cpuset.effective_cpus", &groups);
	if (broken.count && audit_narrow_to(inspection, &broken.cpus)) {
		draft_evidence(draft, "The cpuset partition of %s is not in effect: %s.",
			       draft->where.text, draft_text(draft, &broken.names));
		draft_remedy(draft, "Remove the partition's CPUs from all of its sibling cpusets, "
				    "and then make it a partition again.");
	} else if (groups.count && audit_narrow_to(inspection, &groups.cpus)) {
		draft_evidence(draft, "The cpusets of these other cgroups include %s: %s.",
			       draft->where.text, draft_text(draft, &groups.names));
		draft_remedy(draft,
			     "Limit those cgroups to %s (AllowedCPUs= under systemd), or give the "
			     "workload an isolated cpuset partition.",
			     cpuset_label(&draft->housekeeping).text);
	}
}

void audit_workqueues(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct cpuset mask;

	if (kfile_mask(draft->host->root, &mask, KNOB_WORKQUEUE_FILE) < 0)
		audit_cannot_read(inspection, KNOB_WORKQUEUE_FILE);
	if (!audit_narrow_to(inspection, &mask))
		return;
	draft_evidence(draft, "Unbound workqueues may run on %s.", draft->where.text);
	advise_unbound_work(draft);
}

struct strays {
	const struct draft *draft;
	const struct audit_program *program;
	struct audit_offenders pinned, unpinned;
	size_t seen;
};

static bool is_workload_thread(const struct diagnose_context *context, pid_t id)
{
	const struct noise_result *noise = context->noise;

	if (!noise)
		return false;
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (task_view_id(context->tasks, &thread->ids) == id)
			return true;
	return false;
}

/* Only root can put a program there, and does so on purpose. */
static bool is_in_quiet_slice(const char *root, pid_t id)
{
	AUTO_BUF struct buf folder = { 0 };

	return cgroup_of(root, id, NULL, &folder) == 0 &&
	       cgroup_is_within(folder.data, CGROUP_QUIET);
}

static void check_thread(void *context, pid_t id, const struct task *brief)
{
	struct strays *strays = context;
	const struct draft *draft = strays->draft;
	struct task task;
	char label[128], user[64];

	strays->seen++;
	if (brief->is_bound || id == draft->context->tasks->our_id ||
	    !task_read(draft->context->tasks, id, &task))
		return;
	if (is_workload_thread(draft->context, id) || audit_program_has(strays->program, id))
		return;

	struct cpuset outside = cpuset_minus(&task.affinity, &draft->candidate->cpus);
	struct cpuset inside = cpuset_common(&task.affinity, &draft->candidate->cpus);
	bool is_pinned = cpuset_is_empty(&outside);
	/* The scheduler neither moves a thread to an isolated CPU, nor away from one. */
	if (!is_pinned)
		inside = cpuset_minus(&inside, &draft->host->isolated);
	if (cpuset_has(&draft->candidate->cpus, task.cpu) && cpuset_has(&task.affinity, task.cpu) &&
	    !task.is_kernel)
		cpuset_add(&inside, task.cpu);
	if (cpuset_is_empty(&inside) || (is_pinned && task.is_kernel))
		return;
	if (is_pinned && is_in_quiet_slice(draft->host->root, id))
		return;
	if (is_pinned) {
		/* The remedy is to move the thread, so the reader must know who owns it. */
		user_name(task.uid, user, sizeof(user));
		STR_FORMAT(label, "\"%s\" (%d) of user %s", task.name, id, user);
		audit_offenders_add(&strays->pinned, &inside, label);
	} else {
		STR_FORMAT(label, "\"%s\" (%d)", task.name, id);
		audit_offenders_add(&strays->unpinned, &inside, label);
	}
}

void audit_threads(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct strays strays = { draft, inspection->program };

	task_for_each(draft->context->tasks, check_thread, &strays);

	AUTO_OFFENDERS struct audit_offenders pinned = strays.pinned, unpinned = strays.unpinned;
	struct cpuset cpus = cpuset_union(&pinned.cpus, &unpinned.cpus);
	if (!strays.seen || draft->context->tasks->in_pid_namespace)
		audit_cannot_read(inspection, "the host's list of threads");
	if (!audit_narrow_to(inspection, &cpus))
		return;
	if (pinned.count) {
		draft_evidence(draft, "%zu thread%s pinned to %s: %s.", pinned.count,
			       pinned.count == 1 ? " is" : "s are", cpuset_label(&pinned.cpus).text,
			       draft_text(draft, &pinned.names));
		draft_remedy(draft, "Use taskset -pc to move each pinned thread that is not part "
				    "of your workload.");
	}
	if (unpinned.count) {
		draft_evidence(draft, "%zu unpinned thread%s may run on %s: %s.", unpinned.count,
			       unpinned.count == 1 ? "" : "s", draft->where.text,
			       draft_text(draft, &unpinned.names));
		draft_remedy(
			draft,
			"Keep all other work off %s with quietcore tune, isolcpus, a cpuset, or "
			"CPUAffinity= in systemd's system.conf.",
			draft->where.text);
	}
}
