/* The mounts that this process sees, and which of them a path really leads to. */
#pragma once

#include "base/buf.h"

struct mount_entry {
	const char *source, *path, *type;
	/* "MAJOR:MINOR", the same for all mounts of one file system. NULL if it is not known. */
	const char *device_number;
	uint64_t id, parent_id;
};

struct mounts {
	struct mount_entry *entries; /* in the kernel's order */
	size_t count;
	bool has_ids;
	struct buf text; /* holds the entries' strings */
};

#define AUTO_MOUNTS __attribute__((cleanup(mounts_free)))
/*
 * Reads /proc/self/mountinfo. A captured tree may have only /proc/self/mounts, which lacks the ids
 * and the device numbers.
 */
int mounts_read(const char *root, struct mounts *out);
void mounts_free(struct mounts *mounts);
/* Whether the entry is hidden by another mount, on the same path or on a directory above it. */
bool mounts_is_covered(const struct mounts *mounts, const struct mount_entry *entry);
/* Whether every file system on the way to `path` is on a local disk or in memory. */
bool mounts_is_local(const struct mounts *mounts, const char *path);
/* A mount table writes a blank as \040. This undoes that in place, and returns `word`. */
char *mounts_unescape(char *word);
