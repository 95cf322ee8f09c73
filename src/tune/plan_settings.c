/* Plans the knobs that are files, from their rows in the table, and irqbalance's ban. */
#include <string.h>

#include "base/kfile.h"
#include "base/text.h"
#include "host/irq.h"
#include "host/irqbalance.h"
#include "host/realtime.h"
#include "tune/planner.h"

/* Work stays where it may run already, and else goes to the housekeeping CPUs. */
static struct cpuset keep_off(const struct tune_plan *plan, const struct knob *knob,
			      const struct cpuset *old_cpus)
{
	struct cpuset rest = cpuset_minus(old_cpus, &plan->avoided);

	/* Without a CPU, a queue's packets are not steered at all. */
	if (knob->targets == KNOB_EACH_QUEUE)
		return rest;
	if (!cpuset_overlaps(&rest, &plan->housekeeping))
		return plan->housekeeping;
	/* The kernel picks one CPU of an IRQ's mask anew, and that must not be an isolated one. */
	return knob->targets == KNOB_EACH_IRQ ? cpuset_common(&rest, &plan->housekeeping) : rest;
}

/* Returns false if the present value needs no change. It is then also the new one. */
static bool find_new_value(const struct tune_plan *plan, const struct knob *knob,
			   const char *old_value, struct buf *out)
{
	struct cpuset cpus;

	if (!knob_takes_cpus(knob) && !knob_is_quiet(knob, old_value)) {
		buf_puts(out, knob->quiet_value);
		return true;
	}
	if (knob_parse_cpus(knob, old_value, &cpus) && cpuset_overlaps(&cpus, &plan->avoided)) {
		cpus = keep_off(plan, knob, &cpus);
		knob_format_cpus(knob, &cpus, out);
		return true;
	}
	buf_puts(out, old_value);
	return false;
}

static void refuse_unreadable(struct planner *planner, const struct knob *knob, int rc)
{
	if (!planner->plan->refusal.text[0])
		error_format(&planner->plan->refusal, "the present value of %s cannot be read: %s",
			     knob->name, strerror(-rc));
}

/* Returns -ENOENT if the machine lacks the target. */
static int plan_target(struct planner *planner, enum knob_id id, const char *target)
{
	const struct knob *knob = knob_get(id);
	AUTO_BUF struct buf old_value = { 0 }, new_value = { 0 };
	int rc = knob_read(knob, planner->host, target, &old_value);

	if (rc == -ENOENT || rc == -ENOMEM)
		return rc;
	if (rc < 0)
		refuse_unreadable(planner, knob, rc);
	if (rc < 0 && knob_takes_cpus(knob))
		return 0;

	bool must_change = find_new_value(planner->plan, knob, buf_str(&old_value), &new_value);
	if (!must_change && planner->purpose == TUNE_FOR_NOW)
		return 0;

	struct tune_change *change =
		tune_changes_add(&planner->plan->changes, id, target,
				 rc < 0 ? NULL : buf_str(&old_value), buf_str(&new_value));
	if (change && knob->targets == KNOB_EACH_IRQ)
		tune_change_name_irq(change, planner->host);
	return change ? 0 : -ENOMEM;
}

static int plan_cpus(struct planner *planner, enum knob_id knob, const struct cpuset *cpus)
{
	CPUSET_FOR_EACH(cpu, cpus) {
		char target[16];

		STR_FORMAT(target, "%d", cpu);

		int rc = plan_target(planner, knob, target);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/*
 * An IRQ without a handler takes the default mask when a driver asks for it. So it is not moved,
 * but it is listed, for undo to reach it if that has happened meanwhile.
 */
static int plan_unused_irq(struct planner *planner, const char *target)
{
	const struct knob *knob = knob_get(KNOB_IRQ_AFFINITY);
	const struct host *host = planner->host;
	AUTO_BUF struct buf value = { 0 };
	struct cpuset own, by_default;

	if (tune_changes_find(&planner->journal->changes, KNOB_IRQ_AFFINITY, target))
		return 0;
	kfile_mask(host->root, &by_default, "%s", knob_get(KNOB_DEFAULT_IRQ_AFFINITY)->path);
	if (!planner_wants(planner, KNOB_DEFAULT_IRQ_AFFINITY) ||
	    knob_read(knob, host, target, &value) < 0 ||
	    !knob_parse_cpus(knob, buf_str(&value), &own) || !cpuset_equal(&own, &by_default) ||
	    !cpuset_overlaps(&own, &planner->plan->avoided))
		return plan_target(planner, KNOB_IRQ_AFFINITY, target);
	return tune_changes_add(&planner->plan->changes, KNOB_IRQ_AFFINITY, target, value.data,
				value.data)
		       ? 0
		       : -ENOMEM;
}

static int plan_irq(struct planner *planner, const char *target, int irq)
{
	const char *root = planner->host->root;
	AUTO_BUF struct buf name = { 0 };
	struct cpuset effective;
	bool is_unused =
		kfile_read(root, &name, "/sys/kernel/irq/%d/actions", irq) == 0 && !name.length;
	enum irq_kind kind = irq_kind_of(root, irq, buf_str(&name));

	if (kind == IRQ_MOVABLE && is_unused)
		return plan_unused_irq(planner, target);
	if (kind == IRQ_MOVABLE)
		return plan_target(planner, KNOB_IRQ_AFFINITY, target);
	if (kind == IRQ_MANAGED && irq_read_effective(root, irq, &effective) == 0 &&
	    cpuset_overlaps(&effective, &planner->plan->quiet))
		tune_names_add(&planner->plan->stuck_irqs, target, buf_str(&name));
	return 0;
}

/* An IRQ's number may be another at the next boot, so an export has its own loop over them. */
static int plan_irqs(struct planner *planner)
{
	AUTO_KFILE_LIST struct kfile_list folders = irq_list(planner->host->root);
	int64_t irq;

	if (planner->purpose == TUNE_FOR_EXPORT)
		return 0;
	FOR_EACH(path, folders.paths, folders.count) {
		const char *target = strrchr(*path, '/') + 1;

		if (parse_i64(target, 0, INT32_MAX, &irq) &&
		    plan_irq(planner, target, (int)irq) == -ENOMEM)
			return -ENOMEM;
	}
	return 0;
}

static int plan_queues(struct planner *planner)
{
	AUTO_KFILE_LIST struct kfile_list folders =
		kfile_glob(planner->host->root, KNOB_NET_FOLDER "*/queues/rx-*");

	FOR_EACH(path, folders.paths, folders.count) {
		const char *target = *path + strlen(KNOB_NET_FOLDER);

		if (!text_is_utf8(target) || text_has_control(target))
			planner_note(planner,
				     "The queue %s is left out, as its name is not plain text.",
				     target);
		else if (plan_target(planner, KNOB_RPS_MASK, target) == -ENOMEM)
			return -ENOMEM;
	}
	return 0;
}

static int plan_file_knob(struct planner *planner, enum knob_id id)
{
	const struct tune_plan *plan = planner->plan;
	struct cpuset siblings = cpuset_minus(&plan->avoided, &plan->quiet);

	/* From Linux 6.12 the file is still there, but mostly has no effect. */
	if (id == KNOB_RT_THROTTLING && !realtime_throttle_exists(planner->host))
		return -ENOENT;
	switch (knob_get(id)->targets) {
	case KNOB_EACH_CPU:
		return plan_cpus(planner, id, &plan->quiet);
	case KNOB_EACH_SIBLING:
		return plan_cpus(planner, id, &siblings);
	case KNOB_EACH_IRQ:
		return plan_irqs(planner);
	case KNOB_EACH_QUEUE:
		return plan_queues(planner);
	default:
		return plan_target(planner, id, "");
	}
}

/* The new ban replaces the old one, so it must have the old one's CPUs too. */
static int plan_irqbalance(struct planner *planner)
{
	AUTO_BUF struct buf old_value = { 0 }, new_value = { 0 };
	const struct host *host = planner->host;
	struct tune_plan *plan = planner->plan;
	struct irqbalance daemon;
	int rc = irqbalance_read(host, &planner->tasks, &daemon);

	if (rc < 0)
		return rc;

	struct cpuset unbanned = cpuset_minus(&plan->avoided, &daemon.running.certain);
	struct cpuset banned = cpuset_union(&plan->avoided, &daemon.running.possible);
	if (planner->purpose == TUNE_FOR_EXPORT) {
		banned = cpuset_union(&banned, &daemon.saved.possible);
		banned = cpuset_union(&banned, &host->quiet);
	} else if (!daemon.is_running || cpuset_is_empty(&unbanned)) {
		return 0;
	}
	if (!planner_wants(planner, KNOB_IRQBALANCE_BAN)) {
		if (daemon.is_running && planner_wants(planner, KNOB_IRQ_AFFINITY))
			planner_note(planner, "irqbalance is running, and will move IRQs back.");
		return 0;
	}

	struct cpuset left = cpuset_minus(&plan->housekeeping, &banned);
	if (cpuset_is_empty(&left))
		error_format(&plan->refusal,
			     "irqbalance would be left without a CPU, as it bans the "
			     "others already; change its ban, or stop it");
	cpuset_format(&daemon.running.certain, &old_value);
	cpuset_format(&banned, &new_value);

	bool is_known = !daemon.is_hidden || daemon.has_socket;
	return tune_changes_add(&plan->changes, KNOB_IRQBALANCE_BAN, "",
				is_known ? buf_str(&old_value) : NULL, buf_str(&new_value))
		       ? 0
		       : -ENOMEM;
}

int plan_settings(struct planner *planner)
{
	for (enum knob_id id = 0; id < KNOBS; id++) {
		const struct knob *knob = knob_get(id);

		if (!knob->path || knob->access || !planner_wants(planner, id))
			continue;

		int rc = plan_file_knob(planner, id);
		if (rc == -ENOMEM)
			return error_no_memory(planner->err);
		if (rc == -ENOENT && planner->request->choice.with[id])
			planner_note(planner, "This machine does not have the knob %s.",
				     knob->name);
	}
	return plan_irqbalance(planner) < 0 ? error_no_memory(planner->err) : 0;
}
