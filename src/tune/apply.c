/* Writes the changes of a plan, each only after the journal has its old value. */
#include "tune/apply.h"

#include <unistd.h>

#include "base/duration.h"
#include "host/cgroup.h"
#include "tune/repin.h"
#include "tune/status.h"
#include "tune/undo.h"

/* A process that forks meanwhile leaves children with its old affinity, so apply looks again. */
#define THREAD_PASSES 3

/*
 * Linux 6.1 shows only by this error that an IRQ is managed. A deadline thread cannot be confined,
 * and a thread's cpuset may have none of the new CPUs.
 */
static struct tune_names *find_stuck_list(struct tune_plan *plan, const struct tune_change *change,
					  int rc)
{
	if (tune_change_is(change, KNOB_IRQ_AFFINITY) && (rc == -EIO || rc == -EPERM))
		return &plan->stuck_irqs;
	if (tune_change_is_thread(change) && !change->is_workload &&
	    (rc == -EINVAL || rc == -EBUSY))
		return &plan->stuck_threads;
	return NULL;
}

/* The kernel trims a thread's affinity to its cpuset, and irqbalance may move an IRQ at once. */
static bool is_as_good(const struct tune_plan *plan, const struct tune_change *change,
		       const char *now)
{
	struct cpuset planned, taken;

	if (!knob_parse_cpus(change->knob, now, &taken) ||
	    !knob_parse_cpus(change->knob, change->action.new_value, &planned))
		return false;
	if (!tune_change_is_thread(change))
		return tune_change_is(change, KNOB_IRQ_AFFINITY) &&
		       !cpuset_overlaps(&taken, &plan->avoided);

	struct cpuset extra = cpuset_minus(&taken, &planned);
	return cpuset_is_empty(&extra);
}

/* Returns -ENOENT if the target has gone. */
static int write_and_verify(struct tune_plan *plan, struct tune_change *change,
			    const struct host *host, struct error *err)
{
	struct result_action *action = &change->action;
	AUTO_BUF struct buf now = { 0 };
	int rc = tune_change_read(change, host, &now);

	if (rc < 0)
		return error_system(err, -rc, "cannot read it");
	if (knob_values_equal(change->knob, host, buf_str(&now), action->new_value))
		return 0;
	rc = knob_write(change->knob, host, action->target, action->new_value, err);

	struct tune_names *stuck = find_stuck_list(plan, change, rc);
	if (rc < 0 && !stuck)
		return rc;
	rc = tune_change_read(change, host, &now);
	if (rc < 0)
		return error_system(err, -rc, "cannot read it back");
	if (knob_values_equal(change->knob, host, buf_str(&now), action->new_value))
		return 0;
	if (stuck && tune_status_is_on(change, host, buf_str(&now), &plan->quiet))
		tune_names_add(stuck, action->target, change->name);
	if (!stuck && !is_as_good(plan, change, buf_str(&now)))
		return error_set(err, EIO, "it reads '%.200s' after %.100s was written",
				 buf_str(&now), action->new_value);
	return tune_change_set_text(&action->new_value, buf_str(&now)) < 0 ? error_no_memory(err)
									   : 0;
}

static int write_change(struct tune_plan *plan, struct tune_change *change, struct host *host,
			struct error *err)
{
	int rc = write_and_verify(plan, change, host, err);
	bool can_vanish = change->knob->targets == KNOB_EACH_TASK ||
			  change->knob->targets == KNOB_EACH_IRQ ||
			  change->knob->targets == KNOB_EACH_QUEUE;

	if (tune_change_is(change, KNOB_CPU_ONLINE))
		host_refresh(host);
	if (rc < 0 && !(rc == -ENOENT && can_vanish)) {
		change->state = TUNE_FAILED;
		tune_change_set_text(&change->reason, err->text);
		return error_wrap(err, rc, "%s", tune_change_label(change).text);
	}
	change->state =
		tune_status_is_pending(change, host, &plan->quiet) ? TUNE_PENDING : TUNE_APPLIED;
	return 0;
}

static int record(struct tune_journal *journal, const struct tune_changes *changes,
		  struct error *err)
{
	if (tune_journal_merge(journal, changes) < 0)
		return error_no_memory(err);
	return tune_journal_save(journal, err);
}

/* The workload's pins come first, as the partition may just have reset them. */
static int write_changes(struct tune_plan *plan, struct tune_changes *changes, struct host *host,
			 struct tune_journal *journal, struct error *err)
{
	int rc = record(journal, changes, err);

	for (int pass = 0; pass < 2; pass++)
		FOR_EACH(change, changes->list, changes->count) {
			bool is_urgent =
				knob_id_of(change->knob) <= KNOB_PARTITION || change->is_workload;

			if (rc < 0 || is_urgent != (pass == 0))
				continue;
			rc = write_change(plan, change, host, err);
			if (change + 1 == change_end || change[1].knob != change->knob)
				tune_repin_after(change, changes, host, TUNE_NEW_PINS);
		}
	return rc;
}

static bool is_no_missed_thread(const struct tune_change *change)
{
	return !tune_change_is_thread(change) || !tune_change_alters(change);
}

/* Returns the number of threads that the last pass had missed, or a negated errno. */
static int catch_up(struct tune_plan *plan, struct host *host, const struct tune_request *request,
		    struct tune_journal *journal, struct error *err)
{
	AUTO_TUNE_PLAN struct tune_plan again = { 0 };
	AUTO_TUNE_CHANGES struct tune_changes missed = { 0 };
	int rc = tune_plan_make(&again, host, request, journal, TUNE_FOR_THREADS, err);

	if (rc < 0)
		return rc;
	tune_changes_drop(&again.changes, is_no_missed_thread);
	FOR_EACH(change, again.changes.list, again.changes.count)
		if (!tune_changes_find(&plan->changes, KNOB_THREAD_AFFINITY,
				       change->action.target) &&
		    !tune_changes_add_copy(&missed, change))
			return error_no_memory(err);
	if (!missed.count || again.refusal.text[0])
		return 0;
	rc = write_changes(plan, &missed, host, journal, err);
	if (tune_changes_add_all(&plan->changes, &missed) < 0)
		return error_no_memory(err);
	tune_changes_sort(&plan->changes);
	return rc < 0 ? rc : (int)missed.count;
}

static int write_plan(struct tune_plan *plan, struct host *host, const struct tune_request *request,
		      struct tune_journal *journal, struct error *err)
{
	int rc = write_changes(plan, &plan->changes, host, journal, err);

	for (int pass = 1; rc >= 0 && pass < THREAD_PASSES; pass++) {
		rc = catch_up(plan, host, request, journal, err);
		if (rc == 0)
			break;
	}
	if (rc < 0)
		return rc;
	FOR_EACH(change, plan->changes.list, plan->changes.count)
		change->is_done = true;
	rc = record(journal, &plan->changes, err);
	FOR_EACH(change, plan->changes.list, plan->changes.count)
		change->is_done = rc == 0;
	return rc;
}

static int roll_back(struct tune_plan *plan, struct host *host, struct tune_journal *journal,
		     struct tune_changes *before, uint64_t started_ns, struct error *err)
{
	struct error first = *err, second;
	int rc = tune_roll_back(&plan->changes, host, started_ns, &second);

	if (rc == 0) {
		struct tune_changes merged = journal->changes;

		journal->changes = *before;
		*before = merged;
		rc = tune_journal_save(journal, &second);
	}
	if (rc < 0)
		return error_set(
			err, EIO,
			"%.220s; the roll-back failed too (%.200s), so run 'quietcore tune "
			"undo'",
			first.text, second.text);
	return error_set(err, ECANCELED, "%.440s; every change has been rolled back", first.text);
}

int tune_check_applicable(const struct tune_plan *plan, const struct host *host,
			  const struct tune_journal *journal, struct error *err)
{
	if (journal->is_undoing)
		return error_set(err, EBUSY,
				 "an undo has not finished; run 'quietcore tune undo' first");
	if (plan->refusal.text[0])
		return error_set(err, EPERM, "nothing was changed: %.480s", plan->refusal.text);
	FOR_EACH(change, plan->changes.list, plan->changes.count) {
		if (change->knob->access && *host->root)
			return error_set(
				err, ENOTSUP,
				"--root: only files can be changed under it; leave out "
				"partition, thread-affinity and irqbalance-ban with --without");
		if (!change->action.old_value)
			return error_set(err, EACCES, "the present value of %s cannot be read",
					 tune_change_label(change).text);
	}
	return 0;
}

int tune_apply(struct tune_plan *plan, struct host *host, const struct tune_request *request,
	       struct tune_journal *journal, struct error *err)
{
	AUTO_TUNE_CHANGES struct tune_changes before = { 0 };
	uint64_t started_ns = clock_ns(CLOCK_BOOTTIME);

	host_refresh(host);

	int rc = tune_plan_make(plan, host, request, journal, TUNE_FOR_NOW, err);
	if (rc == 0)
		rc = tune_check_applicable(plan, host, journal, err);
	if (rc < 0 || !plan->changes.count)
		return rc;
	if (tune_changes_add_all(&before, &journal->changes) < 0)
		return error_no_memory(err);
	if (!tune_journal_exists(journal)) {
		journal->cpus = plan->quiet;
		journal->started_ns = started_ns;
	}
	if (!*host->root)
		cpuset_set_affinity(0, &plan->housekeeping);
	rc = write_plan(plan, host, request, journal, err);
	return rc < 0 ? roll_back(plan, host, journal, &before, started_ns, err) : 0;
}

/* The process has asked for the CPUs, so undo leaves it on them. */
static int record_entry(const struct host *host, const struct cpuset *cpus, bool joins,
			struct tune_journal *journal, struct error *err)
{
	AUTO_TUNE_CHANGES struct tune_changes changes = { 0 };
	AUTO_BUF struct buf folder = { 0 };
	struct task task;

	if (!task_read(&(struct task_view){ host->root }, getpid(), &task) ||
	    (joins && cgroup_of(host->root, 0, NULL, &folder) < 0))
		return error_set(err, EIO, "cannot read this process in /proc");
	if (!tune_changes_add_thread(&changes, getpid(), &task, cpus, cpus) ||
	    (joins && !tune_changes_add_task(&changes, KNOB_PROCESS_CGROUP, getpid(), &task,
					     folder.data, CGROUP_QUIET_PROCESSES)))
		return error_no_memory(err);
	FOR_EACH(change, changes.list, changes.count)
		change->is_workload = change->is_done = true;
	tune_status_forget_ended(&journal->changes, host);
	return record(journal, &changes, err);
}

int tune_enter(const struct host *host, const struct cpuset *cpus, struct tune_journal *journal,
	       struct error *err)
{
	AUTO_BUF struct buf partition = { 0 }, ours = { 0 };
	struct cpuset taken;
	bool has_partition = cgroup_partition_of(host->root, cpuset_next(cpus, 0), &partition);
	bool joins = has_partition && !(cgroup_of(host->root, 0, NULL, &ours) == 0 &&
					cgroup_is_within(ours.data, partition.data));
	int rc = 0;

	if (journal && !has_partition && tune_changes_find(&journal->changes, KNOB_PARTITION, ""))
		return error_set(err, EBUSY,
				 "the partition is no longer in force, so %s would be shared with "
				 "other threads; 'quietcore tune status' says why",
				 cpuset_label(cpus).text);
	if (journal)
		rc = record_entry(host, cpus, joins && str_equal(partition.data, CGROUP_QUIET),
				  journal, err);
	if (rc < 0)
		return rc;
	if (joins)
		rc = cgroup_join(host->root, cgroup_entry_of_partition(host->root, partition.data),
				 getpid());
	if (rc < 0)
		return error_system(err, -rc, "cannot join the partition %.300s%s", partition.data,
				    geteuid() ? ", which needs root" : "");
	if (cpuset_set_affinity(0, cpus) < 0 || cpuset_get_affinity(0, &taken) < 0 ||
	    !cpuset_equal(&taken, cpus))
		return error_set(err, EXDEV, "our cpuset does not allow %s",
				 cpuset_label(cpus).text);
	return 0;
}
