/* The way from a damaged spool to a new one. */
#pragma once

#include "agent/delivery/spool.h"
#include "agent/delivery/spool_disk.h"

/* Sound lines of a damaged file. */
struct spool_salvage {
	uint64_t copied;
	uint64_t left; /* for want of room */
};

/*
 * Copies the readable rows of the file at `path` that come after `sent`, and returns how many lines
 * that was. A mark that was read from the disk must be checked, as it may be of an earlier file.
 */
struct spool_salvage spool_salvage(const char *path, struct spool_mark sent, bool must_check_mark,
				   struct spool *fresh);
