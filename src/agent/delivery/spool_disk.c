/* Paths, free space and the mark file of a spool. */

#include "agent/delivery/spool_disk.h"

#include <ctype.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/buf.h"

#define MOST_RESERVE_BYTES (256U << 20)
#define MARK_ENDING "-sent"

const char *spool_folder_warning(const char *folder)
{
	char path[PATH_MAX], *slash;
	struct statfs system = { 0 };

	STR_FORMAT(path, "%s%s", *folder == '/' ? "/." : "./", folder);
	while (statfs(path, &system) < 0 && (slash = strrchr(path, '/')))
		*slash = '\0';
	if (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)
		return "is on tmpfs, so the spool takes memory and ends with a reboot";
	if (system.f_type == NFS_SUPER_MAGIC)
		return "is on NFS, which may be down together with the store, and whose locks "
		       "SQLite cannot trust";
	return NULL;
}

void spool_find_path(const char *folder, const char *name, char path[PATH_MAX])
{
	AUTO_BUF struct buf file = { 0 };

	for (; *name; name++)
		buf_printf(&file,
			   isalnum((unsigned char)*name) || strchr("-_", *name) ? "%c" : "%%%02x",
			   (unsigned char)*name);
	str_format(path, PATH_MAX, "%s%s/%s.spool", *folder == '/' ? "" : "./", folder,
		   buf_str(&file));
}

struct spool_room spool_room_at(const char *path)
{
	struct statvfs disk;

	if (statvfs(path, &disk) < 0 || !disk.f_blocks)
		return (struct spool_room){ UINT64_MAX, 0 };
	return (struct spool_room){ (uint64_t)disk.f_bavail * disk.f_frsize,
				    MIN((uint64_t)disk.f_blocks * disk.f_frsize / 10,
					MOST_RESERVE_BYTES) };
}

bool spool_mark_read(const char *path, struct spool_mark *out)
{
	char link[PATH_MAX + 16], text[64] = "";
	const char *cursor = text;
	uint64_t numbers[3];

	STR_FORMAT(link, "%s" MARK_ENDING, path);
	if (readlink(link, text, sizeof(text) - 1) < 0)
		return false;
	FOR_EACH(number, numbers, ARRAY_SIZE(numbers)) {
		if (!scan_u64(&cursor, number) || *number > INT64_MAX / 2)
			return false;
		if (*cursor == ' ')
			cursor++;
	}
	*out = (struct spool_mark){ (int64_t)numbers[0], numbers[1], (int64_t)numbers[2] };
	return true;
}

/* If it fails, the older mark stays, and a restart repeats some lines. */
void spool_mark_write(const char *path, const struct spool_mark *mark)
{
	char link[PATH_MAX + 16], fresh[PATH_MAX + 32], text[64];

	STR_FORMAT(link, "%s" MARK_ENDING, path);
	STR_FORMAT(fresh, "%s.new", link);
	STR_FORMAT(text, "%jd %ju %jd", (intmax_t)mark->row, (uintmax_t)mark->lines,
		   (intmax_t)mark->oldest_crc);
	unlink(fresh);
	if (symlink(text, fresh) == 0)
		rename(fresh, link);
}

void spool_mark_remove(const char *path)
{
	char link[PATH_MAX + 16];

	STR_FORMAT(link, "%s" MARK_ENDING, path);
	unlink(link);
}
