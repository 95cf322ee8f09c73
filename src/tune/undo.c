/*
 * An undo first judges every change, and saves that in the journal. Removing the partition resets
 * threads' affinities, so afterwards nobody could tell which of them someone else had set.
 */
#include "tune/undo.h"

#include "host/cgroup.h"
#include "tune/newcomers.h"
#include "tune/repin.h"
#include "tune/status.h"

/* A process that forks meanwhile leaves children with its narrow affinity, so undo looks again. */
#define THREAD_PASSES 3

static void conclude(struct tune_change *change, enum tune_state state, const char *reason)
{
	change->state = state;
	tune_change_set_text(&change->reason, reason);
}

static bool is_ours_to_restore(const struct tune_change *change)
{
	return change->knob->access && change->knob->access->restore;
}

static void restore(struct tune_change *change, const struct host *host)
{
	struct error why;
	int rc = change->knob->access->restore(host, change->action.old_value,
					       change->action.new_value, &why);

	if (rc < 0)
		conclude(change, rc == -EBUSY ? TUNE_DRIFTED : TUNE_FAILED, why.text);
	else
		conclude(change, TUNE_UNDONE, NULL);
}

/* Returns -ENOENT if the target is gone, and -ERANGE if the kernel has taken another value. */
static int write_and_verify(const struct tune_change *change, const struct host *host,
			    const char *value, struct buf *now, struct error *err)
{
	int rc = tune_change_read(change, host, now);

	if (rc < 0)
		return error_system(err, -rc, "cannot read it");
	if (knob_values_equal(change->knob, host, buf_str(now), value))
		return 0;
	rc = knob_write(change->knob, host, change->action.target, value, err);
	/* A process whose old cgroup is gone has gone to the top one. */
	if (rc < 0 || tune_change_is(change, KNOB_PROCESS_CGROUP))
		return rc;
	rc = tune_change_read(change, host, now);
	if (rc < 0)
		return error_system(err, -rc, "cannot read it back");
	if (!knob_values_equal(change->knob, host, buf_str(now), value))
		return error_set(err, ERANGE, "it reads '%.200s' after %.100s was written",
				 buf_str(now), value);
	return 0;
}

/*
 * A thread that has drifted gets that other value back, in case the kernel has reset it. From Linux
 * 6.2 that can happen only to the kernel's own.
 */
static void write_back(struct tune_change *change, const struct host *host)
{
	AUTO_BUF struct buf now = { 0 };
	struct error why;
	int rc = 0;

	if (!change->found || (tune_change_is_thread(change) &&
			       (change->is_kernel || !host_kernel_is_from(host, 6, 2))))
		rc = write_and_verify(change, host, change->found ?: change->action.old_value, &now,
				      &why);
	if (memory_take_error() < 0) {
		conclude(change, TUNE_FAILED, "out of memory");
	} else if (tune_change_is_thread(change) && (rc == -ERANGE || rc == -EINVAL)) {
		tune_change_set_text(&change->found, buf_str(&now));
		conclude(change, TUNE_DRIFTED, "its cpuset no longer allows the old CPUs");
	} else if (rc < 0 && rc != -ENOENT) {
		conclude(change, TUNE_FAILED, why.text);
	} else {
		conclude(change, change->found && rc == 0 ? TUNE_DRIFTED : TUNE_UNDONE, NULL);
	}
}

static bool has_failed(const struct tune_changes *changes, enum knob_id knob)
{
	const struct tune_change *change = tune_changes_find(changes, knob, "");

	return change && change->state == TUNE_FAILED;
}

/*
 * The workqueue mask comes last: removing a partition can reset the kworkers' affinities, and a
 * change of the mask replaces those kworkers.
 */
static void revert_settings(struct tune_changes *changes, struct host *host)
{
	for (size_t i = changes->count; i-- > 0;) {
		struct tune_change *change = &changes->list[i];
		enum knob_id id = knob_id_of(change->knob);

		if (tune_change_is_thread(change) || id == KNOB_WORKQUEUE_MASK)
			continue;
		if (id < KNOB_PARTITION && has_failed(changes, KNOB_PARTITION))
			conclude(change, TUNE_FAILED, "the partition is still there");
		else if (id == KNOB_CPUSET_CONTROLLER && has_failed(changes, KNOB_CPUSET))
			conclude(change, TUNE_FAILED, "the cpuset still needs it");
		else if (is_ours_to_restore(change))
			restore(change, host);
		else
			write_back(change, host);
		if (id == KNOB_CPU_ONLINE)
			host_refresh(host);
		if (i == 0 || change[-1].knob != change->knob)
			tune_repin_after(change, changes, host, TUNE_OLD_PINS);
	}
	FOR_EACH(change, changes->list, changes->count)
		if (tune_change_is(change, KNOB_WORKQUEUE_MASK))
			write_back(change, host);
}

/* The workload comes first, as it may just have lost its pins. */
static void revert_threads(struct tune_changes *changes, size_t first, const struct host *host)
{
	bool is_blocked = has_failed(changes, KNOB_PARTITION);

	for (int pass = 0; pass < 2; pass++)
		for (struct tune_change *change = changes->list + first;
		     change < changes->list + changes->count; change++) {
			if (!tune_change_is_thread(change) || change->is_workload != (pass == 0))
				continue;
			if (is_blocked)
				conclude(change, TUNE_FAILED, "the partition is still there");
			else
				write_back(change, host);
		}
}

/* The first in the order of the undo, since the later ones may only follow from it. */
static const struct tune_change *find_first_failure(const struct tune_changes *changes)
{
	const struct tune_change *first = NULL;

	FOR_EACH(change, changes->list, changes->count)
		if (change->state == TUNE_FAILED && (!first || !tune_change_is_thread(change)))
			first = change;
	return first;
}

static int revert(struct tune_changes *changes, struct host *host, uint64_t started_ns,
		  struct error *err)
{
	revert_settings(changes, host);
	revert_threads(changes, 0, host);
	for (int pass = 1; pass < THREAD_PASSES && !has_failed(changes, KNOB_PARTITION); pass++) {
		size_t known = changes->count;

		if (tune_newcomers_add(changes, host, started_ns, false) < 0)
			return error_no_memory(err);
		if (changes->count == known)
			break;
		revert_threads(changes, known, host);
		tune_changes_sort(changes);
	}

	const struct tune_change *failed = find_first_failure(changes);
	if (failed)
		return error_set(err, EIO, "%s: %.300s", tune_change_label(failed).text,
				 failed->reason ?: "out of memory");
	return 0;
}

/*
 * When a partition breaks, the kernel gives threads all the CPUs of their cpuset. Such a value is
 * not someone else's choice.
 */
static bool was_reset_by_kernel(const struct tune_change *change,
				const struct tune_changes *changes, const struct host *host)
{
	const struct tune_change *partition = tune_changes_find(changes, KNOB_PARTITION, "");
	AUTO_BUF struct buf folder = { 0 };
	struct cpuset found, allowed = host->online;
	int64_t id;

	if (!tune_change_is_thread(change) || !partition || partition->state != TUNE_DRIFTED ||
	    !knob_parse_cpus(change->knob, change->found, &found) ||
	    !parse_i64(change->action.target, 1, INT32_MAX, &id))
		return false;
	if (!cgroup_cpus_of(host->root, (pid_t)id, &allowed, &folder))
		allowed = host->online;
	found = cpuset_common(&found, &host->online);
	return cpuset_equal(&found, &allowed);
}

static int prepare(struct tune_journal *journal, const struct host *host, struct error *err)
{
	struct tune_changes *changes = &journal->changes;
	int rc = tune_status_read(journal, host, err);

	if (rc < 0)
		return rc;
	/* A value that someone else has put back to the old one needs no mention. */
	FOR_EACH(change, changes->list, changes->count)
		if (change->found &&
		    (is_ours_to_restore(change) || was_reset_by_kernel(change, changes, host) ||
		     knob_values_equal(change->knob, host, change->found,
				       change->action.old_value)))
			free(MOVE(change->found));
	if (tune_newcomers_add(changes, host, journal->started_ns,
			       tune_changes_reset_threads(changes)) < 0)
		return error_no_memory(err);
	journal->is_undoing = true;
	return tune_journal_save(journal, err);
}

static bool is_settled(const struct tune_change *change)
{
	return change->state != TUNE_FAILED;
}

int tune_undo(struct tune_changes *outcome, struct tune_journal *journal, struct host *host,
	      struct error *err)
{
	struct error unsaved;

	host_refresh(host);
	if (!tune_journal_exists(journal))
		return tune_journal_save(journal, err);

	int rc = prepare(journal, host, err);
	if (rc < 0)
		return rc;
	rc = revert(&journal->changes, host, journal->started_ns, err);
	if (rc == -ENOMEM || tune_changes_add_all(outcome, &journal->changes) < 0)
		return error_no_memory(err);
	/* The threads that have failed must not be judged again, as the kernel may have reset them.
	 */
	journal->is_undoing = false;
	FOR_EACH(change, journal->changes.list, journal->changes.count)
		journal->is_undoing |=
			change->state == TUNE_FAILED && tune_change_is_thread(change);
	tune_changes_drop(&journal->changes, is_settled);
	if (rc < 0) {
		tune_journal_save(journal, &unsaved);
		return error_wrap(err, rc, "the undo is not complete, and can be repeated");
	}
	return tune_journal_save(journal, err);
}

int tune_roll_back(struct tune_changes *changes, struct host *host, uint64_t started_ns,
		   struct error *err)
{
	AUTO_TUNE_CHANGES struct tune_changes written = { 0 };
	bool has_begun = false;

	FOR_EACH(change, changes->list, changes->count)
		has_begun |= change->state != TUNE_PLANNED;
	FOR_EACH(change, changes->list, changes->count)
		if (has_begun && (change->state != TUNE_PLANNED || tune_change_is_thread(change)) &&
		    !tune_changes_add_copy(&written, change))
			return error_no_memory(err);
	tune_changes_sort(&written);
	if (tune_newcomers_add(&written, host, started_ns, tune_changes_reset_threads(&written)) <
	    0)
		return error_no_memory(err);
	tune_changes_sort(&written);

	int rc = revert(&written, host, started_ns, err);
	FOR_EACH(change, changes->list, changes->count)
		if (rc == 0 && change->state != TUNE_PLANNED && change->state != TUNE_FAILED)
			change->state = TUNE_UNDONE;
	return rc;
}
