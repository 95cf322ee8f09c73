#include "agent/delivery/spool_disk.h"

#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MOST_RESERVE_BYTES (256U << 20)
#define MARK_ENDING "-sent"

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
