/* Chunks on disk, in SQLite. It is stored data: every later release must read every version. */
#pragma once

#include "agent/delivery/chunk.h"
#include "base/error.h"

#define SPOOL_VERSION 1

struct spool;

/* Loads SQLite. For the main thread, before the others. */
int spool_prepare(struct error *err);
/* Why a folder, which need not exist yet, is a poor place for a spool; or NULL. */
const char *spool_folder_warning(const char *folder);

/* -EBADMSG from these says that the file is damaged. `*count` is the lines that it holds. */
int spool_open(struct spool **out, const char *folder, const char *name, uint64_t max_bytes,
	       uint64_t *count, struct error *err);
/* Gives a row to as many of those chunks as fit, from the first. It leaves the disk a reserve. */
int spool_write(struct spool *spool, struct chunk *first, size_t count, int64_t precision_ns,
		size_t *written, struct error *err);
/*
 * The oldest that has not been read, joined with as many of the next as fit in `most_bytes`.
 * -ENOENT if there is none, and -EILSEQ if it alone is damaged.
 */
int spool_read(struct spool *spool, size_t most_bytes, struct chunk *out, int64_t *precision_ns,
	       struct error *err);
/* For the last use before closing: the oldest chunk has had `sent_count` lines cut off its start.
 */
void spool_replace(struct spool *spool, const struct chunk *chunk, uint64_t sent_count,
		   int64_t precision_ns);
/*
 * For the oldest chunk, whether it was read or only written. False if the spool is empty now and
 * its file had to be removed to give the room back; then it must be closed, and can be opened anew.
 */
bool spool_forget(struct spool *spool, const struct chunk *chunk);
void spool_close(struct spool *spool);
/*
 * Closes a damaged spool, which may be NULL, renames it, and adds that to `why`. Then it is like
 * spool_open, and the new one holds what was unread and can still be read. `*left_count` is the
 * sound lines that found no room in it.
 */
int spool_renew(struct spool **spool, const char *folder, const char *name, uint64_t max_bytes,
		uint64_t *count, uint64_t *left_count, struct error *why, struct error *err);
