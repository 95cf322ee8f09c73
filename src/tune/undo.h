/* Puts back what `tune` has changed. The caller holds the journal's lock. */
#pragma once

#include "tune/journal.h"

/*
 * Undoes the journal's changes in reverse, and leaves a value that someone else has changed since.
 * The journal keeps what has failed, so the undo may be repeated. `outcome` starts zeroed, and gets
 * the changes with their states, even after a failure.
 */
int tune_undo(struct tune_changes *outcome, struct tune_journal *journal, struct host *host,
	      struct error *err);

/* Undoes what one apply, which began at `started_ns`, has written of `changes`. */
int tune_roll_back(struct tune_changes *changes, struct host *host, uint64_t started_ns,
		   struct error *err);
