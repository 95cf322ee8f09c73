/*
 * The journal: what `tune` has changed since this boot, with the old values. It is saved before
 * anything is written, and undo works from it alone. It is stored data: every later release must
 * read every version.
 */
#pragma once

#include "tune/change.h"

#define JOURNAL_FORMAT "quietcore-journal"
#define JOURNAL_VERSION 1
#define JOURNAL_FOLDER "/run/quietcore"
#define JOURNAL_FILE JOURNAL_FOLDER "/tune.json"

struct tune_journal {
	const char *root;
	int lock_fd;
	char boot_id[40];
	struct cpuset cpus;  /* the quiet ones; empty if there is no journal */
	uint64_t started_ns; /* of the first apply, on CLOCK_BOOTTIME */
	bool is_trial;
	bool is_undoing;	     /* an undo has judged the changes, and has not finished */
	struct tune_changes changes; /* sorted */
};

#define AUTO_TUNE_JOURNAL __attribute__((cleanup(tune_journal_close)))
#define TUNE_JOURNAL_NONE     \
	{                     \
		.lock_fd = -1 \
	}

/* Waits for any other `tune` that is changing the machine. The lock lasts until the close. */
int tune_journal_lock(struct tune_journal *journal, const char *root, struct error *err);
/* Replaces what is in memory. A journal from an earlier boot counts as none. */
int tune_journal_read(struct tune_journal *journal, const char *root, struct error *err);
/* Removes the file if there is no change left. */
int tune_journal_save(struct tune_journal *journal, struct error *err);
/* Adds changes. One that is there already keeps its first old value. Returns 0 or -ENOMEM. */
int tune_journal_merge(struct tune_journal *journal, const struct tune_changes *changes);
void tune_journal_close(struct tune_journal *journal);

static inline bool tune_journal_exists(const struct tune_journal *journal)
{
	return journal->changes.count;
}
