/* A change: one action of `tune`, with what is needed to check it and to undo it. */
#pragma once

#include "host/tasks.h"
#include "remedy/knob.h"
#include "result/finding.h"

enum tune_state {
	TUNE_PLANNED,
	TUNE_APPLIED,
	TUNE_PENDING, /* the kernel moves the IRQ at its next interrupt */
	TUNE_FAILED,
	TUNE_DRIFTED, /* someone else has changed the value since */
	TUNE_UNDONE,
};
extern const char *const tune_state_names[]; /* ends with NULL */

/* It owns its strings. */
struct tune_change {
	/* Equal old and new values mark a thread or an IRQ that the kernel may move meanwhile. */
	struct result_action action;
	const struct knob *knob;

	/* Numbers are reused, so a task is also known by its start, and an IRQ by its name. */
	char name[64];
	uint64_t start_ns;
	bool is_kernel;
	bool is_workload; /* a task that is meant to run on the quiet CPUs */

	bool is_done;	  /* it was written and read back; otherwise it may or may not be written */
	char *superseded; /* until it is done: the value that an earlier apply wrote, or NULL */
	char *found;	  /* the value that someone else has set, or NULL */

	enum tune_state state;
	char *reason; /* why it has failed or drifted, or NULL */
};

/* Start from `{ 0 }`. */
struct tune_changes {
	struct tune_change *list;
	size_t count;
	size_t sorted_count; /* the first so many can be found */
};

#define AUTO_TUNE_CHANGES __attribute__((cleanup(tune_changes_free)))
void tune_changes_free(struct tune_changes *changes);
/*
 * Appends a change with copies of the strings. `old_value` may be NULL. The pointer lasts until the
 * next call, and is NULL if memory ran out.
 */
struct tune_change *tune_changes_add(struct tune_changes *changes, enum knob_id id,
				     const char *target, const char *old_value,
				     const char *new_value);
/* The same for a knob of a thread or a process. */
struct tune_change *tune_changes_add_task(struct tune_changes *changes, enum knob_id knob, pid_t id,
					  const struct task *task, const char *old_value,
					  const char *new_value);
/* The same for a thread's affinity. */
struct tune_change *tune_changes_add_thread(struct tune_changes *changes, pid_t id,
					    const struct task *task, const struct cpuset *old_cpus,
					    const struct cpuset *new_cpus);
struct tune_change *tune_changes_add_copy(struct tune_changes *changes,
					  const struct tune_change *change);
/* Appends a copy of each. Returns 0 or -ENOMEM. */
int tune_changes_add_all(struct tune_changes *changes, const struct tune_changes *more);
/* Frees the changes for which `is_dropped` holds, and keeps the order of the others. */
void tune_changes_drop(struct tune_changes *changes,
		       bool (*is_dropped)(const struct tune_change *change));

/* Puts them in the order of the knobs, which is the order in which to apply them. */
void tune_changes_sort(struct tune_changes *changes);
/* Looks among those that were there at the last sorting. */
struct tune_change *tune_changes_find(const struct tune_changes *changes, enum knob_id knob,
				      const char *target);
/* The same for a live task. NULL also if the change was that of an earlier task with this id. */
struct tune_change *tune_changes_find_task(const struct tune_changes *changes, enum knob_id knob,
					   pid_t id, const struct task *task);
/* Whether one of them makes the kernel reset the affinity of threads that it does not name. */
bool tune_changes_reset_threads(const struct tune_changes *changes);

bool tune_change_is(const struct tune_change *change, enum knob_id knob);
bool tune_change_is_thread(const struct tune_change *change);
/* Whether its old and new values differ. */
bool tune_change_alters(const struct tune_change *change);
/* Whether both are about the same task or IRQ, given that they have the same knob and target. */
bool tune_change_has_same_target(const struct tune_change *a, const struct tune_change *b);
/* Gives the change the present name of its IRQ. */
void tune_change_name_irq(struct tune_change *change, const struct host *host);
/* Reads the present value. Returns -ENOENT if the target is gone, even if its number is in use. */
int tune_change_read(const struct tune_change *change, const struct host *host, struct buf *out);
/* Replaces an owned string with a copy of `text`, which may be NULL. Returns 0 or -ENOMEM. */
int tune_change_set_text(char **place, const char *text);
/* "stat-interval", or "irq-affinity of IRQ 41 (eth0)". It is not yet printable. */
struct tune_label {
	char text[200];
};
struct tune_label tune_change_label(const struct tune_change *change);
