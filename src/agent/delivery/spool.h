/*
 * A sink's chunks on disk, in an SQLite file. The file is stored data: every later release must
 * read every version. A spool serves one thread at a time. -EBADMSG from any function means that
 * the file is damaged, which agent/delivery/spool_salvage.h deals with.
 */
#pragma once

#include "agent/delivery/chunk.h"
#include "agent/delivery/spool_disk.h"
#include "base/error.h"

#define SPOOL_VERSION 1

struct spool;

/* Loads SQLite. Call it on the main thread, before any other function here. */
int spool_prepare(struct error *err);

/* Opens or creates the spool of the sink `name`. `*count` is the number of lines in it. */
int spool_open(struct spool **out, const char *folder, const char *name, uint64_t max_bytes,
	       uint64_t *count, struct error *err);
/*
 * Stores up to `count` chunks from `first` on, and sets their rows. It fails when the next chunk
 * does not fit in the spool, or would eat into the disk's reserve. `*written` always counts the
 * chunks that were stored.
 */
int spool_write(struct spool *spool, struct chunk *first, size_t count, int64_t precision_ns,
		size_t *written, struct error *err);
/*
 * Reads the oldest unread chunk, joined with as many later ones as fit in `most_bytes`. Fails with
 * -ENOENT if there is none. Fails with -EILSEQ if only that chunk is damaged; `out` then has its
 * row and count, for spool_forget.
 */
int spool_read(struct spool *spool, size_t most_bytes, struct chunk *out, int64_t *precision_ns,
	       struct error *err);
/*
 * Stores what is left of the oldest chunk after its first `sent_count` lines were delivered and cut
 * off. The spool must be closed next.
 */
void spool_replace(struct spool *spool, const struct chunk *chunk, uint64_t sent_count,
		   int64_t precision_ns);
/*
 * Deletes the oldest chunk, whether or not it was read. Returns false if the spool became empty and
 * its file had to be removed to free the space; the spool must then be closed and opened again.
 */
bool spool_forget(struct spool *spool, const struct chunk *chunk);
/* How far the spool has been read. */
struct spool_mark spool_read_position(const struct spool *spool);
/* Accepts NULL. */
void spool_close(struct spool *spool);
