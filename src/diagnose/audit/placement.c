/* The audit's rules for where threads and kernel work may run. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "host/cgroup.h"
#include "host/user.h"

static void find_groups(const struct advice *advice, const char *mount, const char *file,
			struct audit_offenders *groups)
{
	AUTO_KFILE_LIST struct kfile_list found =
		kfile_glob(advice->host->root, "%s/*/%s", mount, file);
	struct cpuset open = cpuset_minus(&advice->candidate->cpus, &advice->host->isolated), cpus;
	char name[64];

	FOR_EACH(path, found.paths, found.count) {
		if (kfile_cpus(advice->host->root, &cpus, "%s", *path) < 0 ||
		    !cpuset_overlaps(&cpus, &open) || !cpuset_overlaps(&cpus, &advice->elsewhere))
			continue;
		STR_COPY(name, *path + strlen(mount) + 1);
		*strchrnul(name, '/') = '\0';
		cpus = cpuset_common(&cpus, &open);
		audit_offenders_add(groups, &cpus, name);
	}
}

static void find_broken_partitions(const struct advice *advice, const char *mount,
				   struct audit_offenders *groups)
{
	AUTO_KFILE_LIST struct kfile_list found =
		kfile_glob(advice->host->root, "%s/*/cpuset.cpus.partition", mount);
	AUTO_BUF struct buf state = { 0 };
	struct cpuset cpus;
	char name[200];

	FOR_EACH(path, found.paths, found.count) {
		int length = (int)(strrchr(*path, '/') - *path);

		kfile_read(advice->host->root, &state, "%s", *path);
		kfile_cpus(advice->host->root, &cpus, "%.*s/cpuset.cpus", length, *path);
		STR_FORMAT(name, "%.*s is %s", length, *path, buf_str(&state));
		if (strstr(buf_str(&state), "invalid") &&
		    cpuset_overlaps(&cpus, &advice->candidate->cpus))
			audit_offenders_add(groups, &cpus, name);
	}
}

void audit_cpusets(struct advice *advice)
{
	const char *mount = cgroup_v2_mount(advice->host->root);
	AUTO_OFFENDERS struct audit_offenders groups = { 0 }, broken = { 0 };

	if (!mount && !kfile_exists(advice->host->root, "/sys/fs/cgroup/cpuset"))
		audit_cannot_read(advice, "/sys/fs/cgroup");
	if (mount) {
		find_groups(advice, mount, "cpuset.cpus.effective", &groups);
		find_broken_partitions(advice, mount, &broken);
	}
	find_groups(advice, "/sys/fs/cgroup/cpuset", "cpuset.effective_cpus", &groups);
	if (broken.count && audit_blame(advice, &broken.cpus)) {
		advice_evidence(advice, "The cpuset partition of %s does not hold: %s.",
				advice->where.text, buf_str(&broken.names));
		advice_remedy(advice, "Take its CPUs out of every other cpuset beside it, and make "
				      "it a partition again.");
	} else if (groups.count && audit_blame(advice, &groups.cpus)) {
		advice_evidence(advice, "Cpusets of other work include %s: %s.", advice->where.text,
				buf_str(&groups.names));
		advice_remedy(advice,
			      "Limit those groups to %s (AllowedCPUs= under systemd), or give the "
			      "workload an isolated cpuset partition.",
			      cpuset_label(&advice->elsewhere).text);
	}
}

void audit_workqueues(struct advice *advice)
{
	struct cpuset mask;

	if (kfile_mask(advice->host->root, &mask, WORKQUEUE_MASK) < 0)
		audit_cannot_read(advice, WORKQUEUE_MASK);
	if (!audit_blame(advice, &mask))
		return;
	advice_evidence(advice, "Unbound workqueues may run on %s.", advice->where.text);
	remedy_unbound_work(advice);
}

struct strays {
	const struct advice *advice;
	struct audit_offenders pinned, roaming;
	size_t seen;
};

static void spot_stray(void *context, pid_t id, const struct task *glimpse)
{
	struct strays *strays = context;
	const struct advice *advice = strays->advice;
	const struct noise_result *noise = advice->result ? &advice->result->noise : NULL;
	struct task task;
	char label[128], user[64];

	strays->seen++;
	if (glimpse->is_bound || id == advice->tasks->our_id ||
	    !task_read(advice->tasks, id, &task))
		return;
	FOR_EACH(thread, noise ? noise->workload.threads : NULL, noise->workload.thread_count)
		if (task_view_id(advice->tasks, &thread->ids) == id)
			return;

	struct cpuset outside = cpuset_minus(&task.affinity, &advice->candidate->cpus);
	struct cpuset inside = cpuset_common(&task.affinity, &advice->candidate->cpus);
	bool is_pinned = cpuset_is_empty(&outside);
	/* Nothing moves a thread to an isolated CPU, and nothing moves it away. */
	if (!is_pinned)
		inside = cpuset_minus(&inside, &advice->host->isolated);
	if (cpuset_has(&advice->candidate->cpus, task.cpu) &&
	    cpuset_has(&task.affinity, task.cpu) && !task.is_kernel)
		cpuset_add(&inside, task.cpu);
	if (cpuset_is_empty(&inside) || (is_pinned && task.is_kernel))
		return;
	if (is_pinned) {
		/* The remedy is to move it, so the reader must know whose it is. */
		user_name(task.uid, user, sizeof(user));
		STR_FORMAT(label, "\"%s\" (%d) of user %s", task.name, id, user);
		audit_offenders_add(&strays->pinned, &inside, label);
	} else {
		STR_FORMAT(label, "\"%s\" (%d)", task.name, id);
		audit_offenders_add(&strays->roaming, &inside, label);
	}
}

void audit_threads(struct advice *advice)
{
	struct strays strays = { advice };

	task_for_each(advice->tasks, spot_stray, &strays);

	AUTO_OFFENDERS struct audit_offenders pinned = strays.pinned, roaming = strays.roaming;
	struct cpuset cpus = cpuset_union(&pinned.cpus, &roaming.cpus);
	if (!strays.seen || advice->tasks->in_pid_namespace)
		audit_cannot_read(advice, "the host's list of threads");
	if (!audit_blame(advice, &cpus))
		return;
	if (pinned.count) {
		advice_evidence(advice, "Threads that are pinned to %s (%zu): %s.",
				cpuset_label(&pinned.cpus).text, pinned.count,
				buf_str(&pinned.names));
		advice_remedy(advice,
			      "Move each pinned one that is not your workload, with taskset -pc.");
	}
	if (roaming.count) {
		advice_evidence(advice, "Threads that are not pinned and may run on %s (%zu): %s.",
				advice->where.text, roaming.count, buf_str(&roaming.names));
		advice_remedy(advice, "Keep the rest of the machine off it, with isolcpus, a "
				      "cpuset, or CPUAffinity= in systemd's system.conf.");
	}
}
