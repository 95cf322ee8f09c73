/* Finds out whether tuned or a kubelet owns a knob, and would undo a change to it. */
#include <fnmatch.h>
#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/tuned.h"
#include "tune/planner.h"

/* The settings of tuned that reach a knob by another way than its path. */
static const struct {
	const char *plugin, *keys, *knobs;
} claims[] = {
	{ "scheduler", "isolated_cores",
	  "partition thread-affinity irq-affinity default-irq-affinity" },
	{ "scheduler", "default_irq_smp_affinity", "default-irq-affinity" },
	{ "systemd", "cpu_affinity", "partition thread-affinity" },
	{ "irq", "affinity", "irq-affinity" },
	{ "irqbalance", "banned_cpus", "irqbalance-ban" },
	{ "cpu", "governor", "governor" },
	{ "cpu", "pm_qos_resume_latency_us", "idle-latency" },
	{ "vm", "transparent_hugepages transparent_hugepage", "transparent-hugepages" },
};

static bool sets_path(const struct tuned_setting *setting, const struct tune_change *change)
{
	AUTO_BUF struct buf ours = { 0 };

	if (str_equal(setting->plugin, "sysctl") && change->knob->method == KNOB_BY_SYSCTL) {
		knob_add_sysctl_name(change->knob, &ours);
		return str_equal(setting->key, buf_str(&ours));
	}
	if (!str_equal(setting->plugin, "sysfs") || !change->knob->path)
		return false;
	knob_add_path(change->knob, change->action.target, &ours);
	return fnmatch(setting->key, buf_str(&ours), FNM_PATHNAME) == 0;
}

static bool is_owned(const struct tuned *tuned, const struct tune_change *change)
{
	FOR_EACH(setting, tuned->settings, tuned->count) {
		if (sets_path(setting, change))
			return true;
		FOR_EACH(claim, claims, ARRAY_SIZE(claims))
			if (str_equal(claim->plugin, setting->plugin) &&
			    str_has_word(claim->keys, setting->key) &&
			    str_has_word(claim->knobs, change->knob->name))
				return true;
	}
	return false;
}

static int check_tuned(struct planner *planner)
{
	struct tune_plan *plan = planner->plan;
	AUTO_TUNED struct tuned tuned = { 0 };
	AUTO_BUF struct buf flags = { 0 };
	bool owns[KNOBS] = { 0 };

	if (tuned_read(&planner->tasks, &tuned) < 0)
		return error_no_memory(planner->err);
	FOR_EACH(change, plan->changes.list, plan->changes.count) {
		enum knob_id id = knob_id_of(change->knob);

		if (!owns[id] && is_owned(&tuned, change)) {
			owns[id] = true;
			buf_printf(&flags, " --without %s", change->knob->name);
		}
	}
	if (flags.length)
		error_format(&plan->refusal,
			     "tuned's profile '%.60s' owns some of these knobs, and would undo the "
			     "changes; use 'quietcore tune export tuned', or leave them out with%s",
			     tuned.profile, flags.data);
	return 0;
}

/* Some distributions of Kubernetes have the kubelet inside another program, but all use kubepods.
 */
static bool is_kubernetes_node(const struct task_view *tasks)
{
	static const char *const groups[] = { "kubepods", "kubepods.slice", "cpuset/kubepods",
					      "cpuset/kubepods.slice" };

	FOR_EACH(group, groups, ARRAY_SIZE(groups))
		if (kfile_exists(tasks->root, CGROUP_TOP "/%s", *group))
			return true;
	return task_find_daemon(tasks, "kubelet");
}

int plan_check_rivals(struct planner *planner)
{
	if (!is_kubernetes_node(&planner->tasks))
		return check_tuned(planner);
	error_format(
		&planner->plan->refusal,
		"this is a Kubernetes node, whose kubelet gives out the CPUs and would undo the "
		"changes; use 'quietcore tune export openshift', or the kubelet's "
		"reservedSystemCPUs with 'quietcore tune export cmdline'");
	return 0;
}
