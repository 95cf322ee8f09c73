/* Keeps a list of changes, and finds their targets again. */
#include "tune/change.h"

#include <string.h>

#include "base/kfile.h"
#include "base/text.h"

const char *const tune_state_names[] = { "planned", "applied", "pending", "failed",
					 "drifted", "undone",  NULL };

static void change_free(struct tune_change *change)
{
	result_action_free(&change->action);
	free(change->superseded);
	free(change->found);
	free(change->reason);
}

void tune_changes_free(struct tune_changes *changes)
{
	FOR_EACH(change, changes->list, changes->count)
		change_free(change);
	free(changes->list);
	*changes = (struct tune_changes){ 0 };
}

int tune_change_set_text(char **place, const char *text)
{
	char *copy = text ? strdup(text) : NULL;

	if (text && !copy)
		return -ENOMEM;
	free(*place);
	*place = copy;
	return 0;
}

struct tune_change *tune_changes_add_copy(struct tune_changes *changes,
					  const struct tune_change *change)
{
	struct tune_change copy = *change;
	char **const texts[] = { &copy.action.knob,
				 &copy.action.target,
				 &copy.action.old_value,
				 &copy.action.new_value,
				 &copy.superseded,
				 &copy.found,
				 &copy.reason };
	bool is_whole = true;

	FOR_EACH(place, texts, ARRAY_SIZE(texts)) {
		const char *text = MOVE(**place);

		is_whole &= tune_change_set_text(*place, text) == 0;
	}

	struct tune_change *slot = is_whole ? ARRAY_PUSH(changes->list, changes->count) : NULL;
	if (slot)
		*slot = copy;
	else
		change_free(&copy);
	return slot;
}

int tune_changes_add_all(struct tune_changes *changes, const struct tune_changes *more)
{
	FOR_EACH(change, more->list, more->count)
		if (!tune_changes_add_copy(changes, change))
			return -ENOMEM;
	return 0;
}

struct tune_change *tune_changes_add(struct tune_changes *changes, enum knob_id id,
				     const char *target, const char *old_value,
				     const char *new_value)
{
	const struct knob *knob = knob_get(id);
	const struct tune_change borrowed = {
		.action = { (char *)knob->name, (char *)target, (char *)old_value,
			    (char *)new_value, knob->needs_reboot },
		.knob = knob,
	};

	return tune_changes_add_copy(changes, &borrowed);
}

/* The journal is JSON, so a name is kept in the form in which it will be read back. */
static void set_name(struct tune_change *change, const char *name)
{
	AUTO_BUF struct buf text = { 0 };

	text_add_utf8(&text, name);
	STR_COPY(change->name, buf_str(&text));
}

struct tune_change *tune_changes_add_task(struct tune_changes *changes, enum knob_id knob, pid_t id,
					  const struct task *task, const char *old_value,
					  const char *new_value)
{
	char target[16];

	STR_FORMAT(target, "%d", id);

	struct tune_change *change = tune_changes_add(changes, knob, target, old_value, new_value);
	if (change) {
		set_name(change, task->name);
		change->start_ns = task->start_ns;
		change->is_kernel = task->is_kernel;
	}
	return change;
}

struct tune_change *tune_changes_add_thread(struct tune_changes *changes, pid_t id,
					    const struct task *task, const struct cpuset *old_cpus,
					    const struct cpuset *new_cpus)
{
	AUTO_BUF struct buf old_value = { 0 }, new_value = { 0 };

	cpuset_format(old_cpus, &old_value);
	cpuset_format(new_cpus, &new_value);
	if (old_value.failed || new_value.failed)
		return NULL;
	return tune_changes_add_task(changes, KNOB_THREAD_AFFINITY, id, task, buf_str(&old_value),
				     buf_str(&new_value));
}

void tune_changes_drop(struct tune_changes *changes,
		       bool (*is_dropped)(const struct tune_change *change))
{
	size_t kept = 0;

	FOR_EACH(change, changes->list, changes->count)
		if (is_dropped(change))
			change_free(change);
		else
			changes->list[kept++] = *change;
	changes->count = kept;
	changes->sorted_count = 0;
}

static int compare_changes(const void *left, const void *right)
{
	const struct tune_change *a = left, *b = right;

	if (a->knob != b->knob)
		return COMPARE(a->knob, b->knob);
	return strverscmp(a->action.target, b->action.target);
}

void tune_changes_sort(struct tune_changes *changes)
{
	ARRAY_SORT(changes->list, changes->count, compare_changes);
	changes->sorted_count = changes->count;
}

struct tune_change *tune_changes_find(const struct tune_changes *changes, enum knob_id knob,
				      const char *target)
{
	const struct tune_change key = { .knob = knob_get(knob), .action.target = (char *)target };

	if (!changes->sorted_count)
		return NULL;
	return bsearch(&key, changes->list, changes->sorted_count, sizeof(key), compare_changes);
}

struct tune_change *tune_changes_find_task(const struct tune_changes *changes, enum knob_id knob,
					   pid_t id, const struct task *task)
{
	char target[16];

	STR_FORMAT(target, "%d", id);

	struct tune_change *change = tune_changes_find(changes, knob, target);
	return change && change->start_ns == task->start_ns ? change : NULL;
}

bool tune_change_is(const struct tune_change *change, enum knob_id knob)
{
	return change->knob == knob_get(knob);
}

bool tune_change_is_thread(const struct tune_change *change)
{
	return tune_change_is(change, KNOB_THREAD_AFFINITY);
}

bool tune_changes_reset_threads(const struct tune_changes *changes)
{
	FOR_EACH(change, changes->list, changes->count) {
		enum knob_id id = knob_id_of(change->knob);

		if ((id >= KNOB_CPUSET_CONTROLLER && id <= KNOB_PARTITION) || id == KNOB_CPU_ONLINE)
			return true;
	}
	return false;
}

bool tune_change_alters(const struct tune_change *change)
{
	return !change->action.old_value ||
	       !str_equal(change->action.old_value, change->action.new_value);
}

/* An IRQ's name lists its handlers, which come and go as devices are opened and closed. */
bool tune_change_has_same_target(const struct tune_change *a, const struct tune_change *b)
{
	if (a->knob->targets == KNOB_EACH_IRQ)
		return strstr(a->name, b->name) || strstr(b->name, a->name);
	return a->start_ns == b->start_ns;
}

void tune_change_name_irq(struct tune_change *change, const struct host *host)
{
	AUTO_BUF struct buf name = { 0 };

	kfile_read(host->root, &name, "/sys/kernel/irq/%s/actions", change->action.target);
	set_name(change, buf_str(&name));
}

int tune_change_read(const struct tune_change *change, const struct host *host, struct buf *out)
{
	struct tune_change present = *change;
	struct task task;
	int64_t id;

	if (change->knob->targets == KNOB_EACH_IRQ)
		tune_change_name_irq(&present, host);
	if (change->knob->targets == KNOB_EACH_TASK) {
		if (!parse_i64(change->action.target, 1, INT32_MAX, &id) ||
		    !task_read(&(struct task_view){ host->root }, (pid_t)id, &task))
			return -ENOENT;
		present.start_ns = task.start_ns;
	}
	if (!tune_change_has_same_target(change, &present))
		return -ENOENT;

	int rc = knob_read(change->knob, host, change->action.target, out);
	/* These come from the file of a task or a device that has just gone. */
	return rc == -ESRCH || rc == -ENODEV ? -ENOENT : rc;
}

struct tune_label tune_change_label(const struct tune_change *change)
{
	const char *noun = knob_target_noun(change->knob), *target = change->action.target;
	struct tune_label label;

	if (!*target)
		STR_COPY(label.text, change->knob->name);
	else if (change->name[0])
		STR_FORMAT(label.text, "%s of %s %s (%s)", change->knob->name, noun, target,
			   change->name);
	else
		STR_FORMAT(label.text, "%s of %s %s", change->knob->name, noun, target);
	return label;
}
