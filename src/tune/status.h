/* Compares the journal's changes with the machine as it is now. */
#pragma once

#include "tune/journal.h"

/*
 * Sets the state of each change, and its `found` if it has drifted. Drops those whose targets are
 * gone. While an undo is unfinished, only files are looked at, as it has judged the rest.
 */
int tune_status_read(struct tune_journal *journal, const struct host *host, struct error *err);
/* Drops the changes of a workload's threads and processes that have ended. */
void tune_status_forget_ended(struct tune_changes *changes, const struct host *host);

/* Whether a thread or an IRQ, which has this value, still disturbs `cpus`. */
bool tune_status_is_on(const struct tune_change *change, const struct host *host, const char *value,
		       const struct cpuset *cpus);
/* Whether the change has moved an IRQ that the kernel still delivers to `cpus`. */
bool tune_status_is_pending(const struct tune_change *change, const struct host *host,
			    const struct cpuset *cpus);
