/* Locks, reads and saves the journal. */
#include "tune/journal.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"
#include "result/file.h"

#define LOCK_FILE JOURNAL_FOLDER "/tune.lock"
/* Long enough for the clean-up after a killed trial. */
#define LOCK_WAIT_S 60
#define LOCK_POLL_NS (50 * NS_PER_MS)
#define SIZE_LIMIT (512U << 20)

/* The journal as its file has it. */
struct stored_journal {
	char format[32];
	int version;
	char boot_id[40];
	char *cpus;
	uint64_t started_ns;
	bool is_trial, is_undoing;
	struct tune_changes changes;
};

#define CHANGE(member, key, type) FIELD(struct tune_change, member, key, type, .optional = true)
static const struct schema_field change_fields[] = {
	FIELD(struct tune_change, action, NULL, SCHEMA_INLINE, .fields = action_fields),
	CHANGE(name, "name", SCHEMA_CHARS),
	CHANGE(start_ns, "start_ns", SCHEMA_U64),
	CHANGE(is_kernel, "kernel", SCHEMA_BOOL),
	CHANGE(is_workload, "workload", SCHEMA_BOOL),
	CHANGE(is_done, "done", SCHEMA_BOOL),
	CHANGE(superseded, "superseded", SCHEMA_STRING),
	CHANGE(found, "found", SCHEMA_STRING),
	{ 0 },
};

static const struct schema_field envelope_fields[] = {
	FIELD(struct stored_journal, format, "format", SCHEMA_CHARS),
	FIELD(struct stored_journal, version, "version", SCHEMA_INT),
	{ 0 },
};

static const struct schema_field journal_fields[] = {
	FIELD(struct stored_journal, boot_id, "boot_id", SCHEMA_CHARS),
	FIELD(struct stored_journal, cpus, "cpus", SCHEMA_STRING),
	FIELD(struct stored_journal, started_ns, "started_ns", SCHEMA_U64),
	FIELD(struct stored_journal, is_trial, "trial", SCHEMA_BOOL),
	FIELD(struct stored_journal, is_undoing, "undoing", SCHEMA_BOOL),
	FIELD_ARRAY(struct stored_journal, changes.list, changes.count, "actions", SCHEMA_LIST,
		    change_fields),
	{ 0 },
};

static void stored_free(struct stored_journal *stored)
{
	free(stored->cpus);
	tune_changes_free(&stored->changes);
}

/* Whoever can write the journal decides what root's undo writes to the kernel. */
static int check_owner(const char *root, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = kfile_open(root, O_PATH, "%s", path);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		return error_system(err, fd < 0 ? -fd : errno, "cannot read %s%s", root, path);
	if ((file.st_uid && file.st_uid != geteuid()) || file.st_mode & (S_IWGRP | S_IWOTH))
		return error_set(err, EPERM,
				 "%s%s can be written by others than root, so tune does not trust "
				 "it; mend its owner and mode",
				 root, path);
	return 0;
}

int tune_journal_lock(struct tune_journal *journal, const char *root, struct error *err)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + LOCK_WAIT_S * NS_PER_S;
	char path[PATH_MAX];

	STR_FORMAT(path, "%s" JOURNAL_FOLDER, root);

	int rc = outfile_make_directory(path, 0755, err);
	if (rc == 0)
		rc = check_owner(root, JOURNAL_FOLDER, err);
	if (rc < 0)
		return rc;
	STR_FORMAT(path, "%s" LOCK_FILE, root);
	journal->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (journal->lock_fd < 0)
		return error_system(err, errno, "cannot open %s", path);
	while (flock(journal->lock_fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return error_system(err, errno, "cannot lock %s", path);
		if (clock_ns(CLOCK_MONOTONIC) > end_ns)
			return error_set(err, EBUSY,
					 "another quietcore tune has been at work for over %d s; "
					 "wait until it has ended",
					 LOCK_WAIT_S);
		sleep_ns(LOCK_POLL_NS);
	}
	return 0;
}

static int check_change(struct tune_change *change, struct error *err)
{
	change->knob = knob_find(change->action.knob);
	change->state = TUNE_APPLIED;
	if (!change->knob || change->knob->use == KNOB_NEVER_TUNED)
		return error_set(err, EINVAL,
				 "this quietcore cannot set the knob '%.40s'; use the release that "
				 "applied it",
				 change->action.knob);
	/* An optional key is left out while it is empty. */
	if (!change->action.old_value && tune_change_set_text(&change->action.old_value, "") < 0)
		return error_no_memory(err);
	return 0;
}

static int parse(const struct buf *text, struct stored_journal *stored, struct error *err)
{
	AUTO(json_object_put) json_object *object = json_tokener_parse(buf_str(text));
	const struct schema_reader reader = { .err = err };
	struct stored_journal envelope = { 0 };

	if (!json_object_is_type(object, json_type_object))
		return error_set(err, EINVAL, "it is not a whole JSON object");

	int rc = schema_read(&reader, envelope_fields, object, &envelope);
	if (rc < 0)
		return rc;
	if (!str_equal(envelope.format, JOURNAL_FORMAT) || envelope.version < 1)
		return error_set(err, EINVAL, "it is not a journal of quietcore tune");
	if (envelope.version > JOURNAL_VERSION)
		return error_set(err, EINVAL,
				 "its format version, %d, is newer than this quietcore reads (%d); "
				 "upgrade quietcore",
				 envelope.version, JOURNAL_VERSION);
	return schema_read(&reader, journal_fields, object, stored);
}

static int load(struct tune_journal *journal, int fd, struct error *err)
{
	__attribute__((cleanup(stored_free))) struct stored_journal stored = { 0 };
	AUTO_BUF struct buf text = { 0 };
	int rc = buf_read_fd(&text, fd, SIZE_LIMIT);

	if (rc < 0)
		return error_system(err, -rc, "cannot read it");
	rc = parse(&text, &stored, err);
	if (rc < 0 || !str_equal(stored.boot_id, journal->boot_id))
		return rc;
	FOR_EACH(change, stored.changes.list, stored.changes.count) {
		rc = check_change(change, err);
		if (rc < 0)
			return rc;
	}
	rc = cpuset_parse(stored.cpus, &journal->cpus, err);
	if (rc < 0)
		return rc;
	journal->started_ns = stored.started_ns;
	journal->is_trial = stored.is_trial;
	journal->is_undoing = stored.is_undoing;
	if (tune_changes_add_all(&journal->changes, &stored.changes) < 0)
		return error_no_memory(err);
	tune_changes_sort(&journal->changes);
	return 0;
}

int tune_journal_read(struct tune_journal *journal, const char *root, struct error *err)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, JOURNAL_FILE);
	AUTO_BUF struct buf boot_id = { 0 };

	tune_changes_free(&journal->changes);
	*journal = (struct tune_journal){ root, journal->lock_fd };
	if (kfile_read(root, &boot_id, "/proc/sys/kernel/random/boot_id") == -ENOMEM)
		return error_no_memory(err);
	STR_COPY(journal->boot_id, buf_str(&boot_id));
	if (fd == -ENOENT)
		return 0;
	if (fd < 0)
		return error_system(err, -fd, "cannot read %s" JOURNAL_FILE, root);

	int rc = check_owner(root, JOURNAL_FILE, err);
	if (rc < 0)
		return rc;
	rc = load(journal, fd, err);
	return rc < 0 ? error_wrap(err, rc, "the journal %s" JOURNAL_FILE, root) : 0;
}

int tune_journal_save(struct tune_journal *journal, struct error *err)
{
	AUTO_BUF struct buf cpus = { 0 }, text = { 0 };
	char path[PATH_MAX];

	STR_FORMAT(path, "%s" JOURNAL_FILE, journal->root);
	tune_changes_sort(&journal->changes);
	if (!tune_journal_exists(journal)) {
		if (unlink(path) < 0 && errno != ENOENT)
			return error_system(err, errno, "cannot remove %s", path);
		return 0;
	}
	cpuset_format(&journal->cpus, &cpus);

	struct stored_journal stored = { .cpus = cpus.data,
					 .started_ns = journal->started_ns,
					 .is_trial = journal->is_trial,
					 .is_undoing = journal->is_undoing,
					 .changes = journal->changes };
	STR_COPY(stored.boot_id, journal->boot_id);
	if (cpus.failed ||
	    result_write_json(JOURNAL_FORMAT, JOURNAL_VERSION, journal_fields, &stored, &text) < 0)
		return error_no_memory(err);
	return outfile_save(path, &text, err);
}

static int merge_into(struct tune_change *known, const struct tune_change *change)
{
	bool is_same = tune_change_has_same_target(known, change);

	if (!is_same &&
	    tune_change_set_text(&known->action.old_value, change->action.old_value) < 0)
		return -ENOMEM;
	if (change->is_done || !is_same) {
		free(MOVE(known->superseded));
	} else if (known->is_done) {
		free(known->superseded);
		known->superseded = strdup(known->action.new_value);
		if (!known->superseded)
			return -ENOMEM;
	}
	free(MOVE(known->found));
	STR_COPY(known->name, change->name);
	known->start_ns = change->start_ns;
	known->is_kernel = change->is_kernel;
	known->is_workload = change->is_workload;
	known->is_done = change->is_done;
	return tune_change_set_text(&known->action.new_value, change->action.new_value);
}

int tune_journal_merge(struct tune_journal *journal, const struct tune_changes *changes)
{
	int rc = 0;

	FOR_EACH(change, changes->list, changes->count) {
		struct tune_change *known = tune_changes_find(
			&journal->changes, knob_id_of(change->knob), change->action.target);

		if (known)
			rc = merge_into(known, change);
		else if (!tune_changes_add_copy(&journal->changes, change))
			rc = -ENOMEM;
		if (rc < 0)
			break;
	}
	tune_changes_sort(&journal->changes);
	return rc;
}

void tune_journal_close(struct tune_journal *journal)
{
	tune_changes_free(&journal->changes);
	close_fd(&journal->lock_fd);
}
