/* Sets a damaged spool aside, and copies its intact rows into a new one. */

#include "agent/delivery/spool_salvage.h"

#include <stdio.h>
#include <unistd.h>

#include "agent/delivery/spool_pages.h"

/* Each transaction waits for the disk, so it takes many rows. */
#define GROUP_BYTES (1U << 20)

struct group {
	struct chunk *first, *last;
	size_t count, bytes;
	int64_t precision_ns;
};

/* Writes and empties the group. Once a chunk has not fitted, later ones are only counted. */
static void write_group(struct group *group, struct spool *fresh, struct spool_salvage *counts)
{
	size_t written = 0;
	struct error why;

	if (!counts->left)
		spool_write(fresh, group->first, group->count, group->precision_ns, &written, &why);
	for (size_t i = 0; group->first; i++) {
		struct chunk *chunk = group->first;

		if (i < written)
			counts->copied += chunk->count;
		else
			counts->left += chunk->count;
		group->first = chunk->next;
		buf_free(&chunk->lines);
		free(chunk);
	}
	*group = (struct group){ 0 };
}

/* Takes the row's lines. Returns false if memory ran out. */
static bool add_to_group(struct group *group, struct chunk *row, int64_t precision_ns)
{
	struct chunk *chunk = malloc(sizeof(*chunk));

	if (!chunk)
		return false;
	*chunk = *row;
	*row = (struct chunk){ 0 };
	*(group->last ? &group->last->next : &group->first) = chunk;
	group->last = chunk;
	group->count++;
	group->bytes += chunk->lines.length;
	group->precision_ns = precision_ns;
	return true;
}

/*
 * Copies the readable rows of the file at `path` that come after `sent`. A mark that was read from
 * the disk must be checked, as it may belong to an earlier file.
 */
static struct spool_salvage copy_rows(const char *path, struct spool_mark sent,
				      bool must_check_mark, struct spool *fresh)
{
	AUTO(spool_pages_close) struct spool_pages *pages = spool_pages_open(path);
	struct group group = { 0 };
	struct chunk row = { 0 };
	struct spool_salvage counts = { 0 };
	int64_t precision_ns;

	if (!pages)
		return counts;
	if (must_check_mark && sent.oldest_crc != spool_pages_oldest_crc(pages))
		sent = (struct spool_mark){ 0 };
	while (spool_pages_next(pages, &row, &precision_ns)) {
		if (row.row <= sent.row)
			continue;
		/* After a lost row, it is unknown how many of the mark's lines were in it. */
		if (sent.row && row.row != sent.row + 1)
			sent.lines = 0;
		sent.row = row.row;
		sent.lines -= chunk_skip_lines(&row, sent.lines);

		bool is_complete = group.bytes >= GROUP_BYTES || precision_ns != group.precision_ns;
		if (is_complete)
			write_group(&group, fresh, &counts);
		if (!add_to_group(&group, &row, precision_ns))
			break;
	}
	buf_free(&row.lines);
	write_group(&group, fresh, &counts);
	return counts;
}

/* Renames the file and its write-ahead log to a name that is free, and stores that name in `to`. */
static bool set_aside(const char *path, char to[PATH_MAX], struct error *damage)
{
	char suffix[32] = ".damaged", from_log[PATH_MAX + 8], to_log[PATH_MAX + 8];
	struct error cause = *damage;

	for (unsigned number = 2;; number++) {
		str_format(to, PATH_MAX, "%s%s", path, suffix);
		if (access(to, F_OK) < 0 || number == 1000)
			break;
		STR_FORMAT(suffix, ".damaged%u", number);
	}
	if (rename(path, to) < 0)
		return false;
	STR_FORMAT(from_log, "%s-wal", path);
	STR_FORMAT(to_log, "%s-wal", to);
	rename(from_log, to_log);
	error_format(damage, "%.440s; it is kept, with %s after its name", cause.text, suffix);
	return true;
}

int spool_renew(struct spool **spool, const char *folder, const char *name, uint64_t max_bytes,
		struct spool_salvage *out, struct error *damage, struct error *err)
{
	char path[PATH_MAX], damaged_path[PATH_MAX];
	struct spool_mark sent = { 0 };
	bool was_open = *spool;
	uint64_t count;

	spool_find_path(folder, name, path);
	if (was_open)
		sent = spool_read_position(*spool);
	else
		spool_mark_read(path, &sent);
	spool_close(MOVE(*spool));

	bool has_moved = set_aside(path, damaged_path, damage);
	if (has_moved)
		spool_mark_remove(path);

	int rc = spool_open(spool, folder, name, max_bytes, &count, err);
	if (rc < 0)
		return rc;
	*out = (struct spool_salvage){ .copied = count };
	if (has_moved)
		*out = copy_rows(damaged_path, sent, !was_open, *spool);
	return 0;
}
