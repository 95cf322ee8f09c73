/* Replaces a damaged spool with a new one, and copies the rows that can still be read. */
#pragma once

#include "agent/delivery/spool.h"

/* Counts of intact lines. */
struct spool_salvage {
	uint64_t copied; /* are in the new spool */
	uint64_t left;	 /* did not fit, and stay in the damaged file */
};

/*
 * Closes `*spool`, which is NULL if the damaged file could not even be opened. Renames the file,
 * and appends the new name to the text of `damage`. Then opens a new spool as spool_open does, and
 * copies the unread rows into it. `*spool` is NULL after a failure.
 */
int spool_renew(struct spool **spool, const char *folder, const char *name, uint64_t max_bytes,
		struct spool_salvage *out, struct error *damage, struct error *err);
