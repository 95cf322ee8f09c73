/* A spool's place in the file system: its path, the free space, and its mark file. */
#pragma once

#include <limits.h>

#include "base/util.h"

/* Why a folder, which need not exist yet, is a poor place for a spool; or NULL. */
const char *spool_folder_warning(const char *folder);
/* The spool file of a sink. The name is escaped, so each sink gets its own file in the folder. */
void spool_find_path(const char *folder, const char *name, char path[PATH_MAX]);

struct spool_room {
	uint64_t free_bytes;	/* UINT64_MAX if the file system does not report it */
	uint64_t reserve_bytes; /* how much of that is left to other programs */
};

struct spool_room spool_room_at(const char *path);

/*
 * How far a spool was delivered, for when it has no room to delete that. It is stored data: the
 * text of a symbolic link beside the spool, as a short one lives in its inode and takes no block.
 */
struct spool_mark {
	int64_t row;	    /* all rows up to this one */
	uint64_t lines;	    /* and so many lines after it */
	int64_t oldest_crc; /* of the oldest row in the file, which ties the mark to it */
};

/* These take the spool's path. */
bool spool_mark_read(const char *path, struct spool_mark *out);
void spool_mark_write(const char *path, const struct spool_mark *mark);
void spool_mark_remove(const char *path);
