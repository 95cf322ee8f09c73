/* Tells a change that holds from one that has drifted. */
#include "tune/status.h"

#include <string.h>

#include "host/irq.h"

static bool is_delivered_to(const struct tune_change *change, const struct host *host,
			    const struct cpuset *cpus)
{
	struct cpuset effective;
	int64_t irq;

	/* An IRQ without a handler never fires. */
	return change->name[0] && parse_i64(change->action.target, 0, INT32_MAX, &irq) &&
	       irq_read_effective(host->root, (int)irq, &effective) == 0 &&
	       cpuset_overlaps(&effective, cpus);
}

static bool allows(const struct tune_change *change, const char *value, const struct cpuset *cpus)
{
	struct cpuset allowed;

	return knob_parse_cpus(change->knob, value, &allowed) && cpuset_overlaps(&allowed, cpus);
}

bool tune_status_is_on(const struct tune_change *change, const struct host *host, const char *value,
		       const struct cpuset *cpus)
{
	if (tune_change_is(change, KNOB_IRQ_AFFINITY))
		return is_delivered_to(change, host, cpus);
	return allows(change, value, cpus);
}

bool tune_status_is_pending(const struct tune_change *change, const struct host *host,
			    const struct cpuset *cpus)
{
	return tune_change_is(change, KNOB_IRQ_AFFINITY) && is_delivered_to(change, host, cpus);
}

/*
 * irqbalance moves IRQs among the CPUs that we have left it, an IRQ that was unused takes our
 * default mask, and an IRQ's thread follows its IRQ.
 */
static bool has_moved_as_expected(const struct tune_change *change,
				  const struct tune_journal *journal, bool has_irqbalance,
				  const char *now)
{
	if (tune_change_is(change, KNOB_THREAD_AFFINITY))
		return task_is_irq_thread(change->name, change->is_kernel);
	return tune_change_is(change, KNOB_IRQ_AFFINITY) &&
	       (has_irqbalance || !tune_change_alters(change)) &&
	       !allows(change, now, &journal->cpus);
}

static int set_state(struct tune_change *change, enum tune_state state, const char *found,
		     const char *reason)
{
	change->state = state;
	if (tune_change_set_text(&change->found, found) < 0)
		return -ENOMEM;
	return tune_change_set_text(&change->reason, reason);
}

/* A target that is gone is TUNE_UNDONE. */
static int judge(struct tune_change *change, const struct tune_journal *journal,
		 const struct host *host, bool has_irqbalance)
{
	const struct knob *knob = change->knob;
	AUTO_BUF struct buf text = { 0 };
	int rc = tune_change_read(change, host, &text);
	const char *now = buf_str(&text);

	/* A reader takes a lack of memory for a task that is gone. */
	if (rc == -ENOMEM || memory_take_error() < 0)
		return -ENOMEM;
	if (rc == -ENOENT && knob->access && knob->access->restore)
		return set_state(change, change->is_done ? TUNE_DRIFTED : TUNE_PLANNED, "", NULL);
	if (rc == -ENOENT)
		return set_state(change, TUNE_UNDONE, NULL, NULL);
	if (rc < 0)
		return set_state(change, TUNE_FAILED, NULL, strerror(-rc));
	if (knob_values_equal(knob, host, now, change->action.new_value) ||
	    has_moved_as_expected(change, journal, has_irqbalance, now)) {
		bool is_pending = tune_status_is_pending(change, host, &journal->cpus);

		return set_state(change, is_pending ? TUNE_PENDING : TUNE_APPLIED, NULL, NULL);
	}
	/* Until apply has finished, the kernel may have given a thread any value. */
	if (!change->is_done &&
	    (knob->access || knob_values_equal(knob, host, now, change->action.old_value) ||
	     (change->superseded && knob_values_equal(knob, host, now, change->superseded))))
		return set_state(change, TUNE_PLANNED, NULL, NULL);
	return set_state(change, TUNE_DRIFTED, now, NULL);
}

static bool is_gone(const struct tune_change *change)
{
	return change->state == TUNE_UNDONE;
}

int tune_status_read(struct tune_journal *journal, const struct host *host, struct error *err)
{
	bool has_irqbalance = task_find_daemon(&(struct task_view){ host->root }, "irqbalance");

	FOR_EACH(change, journal->changes.list, journal->changes.count)
		if ((!journal->is_undoing || !change->knob->access) &&
		    judge(change, journal, host, has_irqbalance) < 0)
			return error_no_memory(err);
	tune_changes_drop(&journal->changes, is_gone);
	tune_changes_sort(&journal->changes);
	return 0;
}

void tune_status_forget_ended(struct tune_changes *changes, const struct host *host)
{
	AUTO_BUF struct buf ignored = { 0 };

	FOR_EACH(change, changes->list, changes->count)
		if (change->is_workload && tune_change_read(change, host, &ignored) == -ENOENT)
			change->state = TUNE_UNDONE;
	tune_changes_drop(changes, is_gone);
	tune_changes_sort(changes);
}
