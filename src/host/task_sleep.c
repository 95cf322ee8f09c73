/* Reads /proc/ID/syscall and /proc/ID/maps. Both need the right to trace the thread. */

#include "host/task_sleep.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "base/kfile.h"

DEFINE_AUTO(FILE *, fclose)

bool task_sleep_read(const struct task_view *view, pid_t id, struct task_sleep *out)
{
	AUTO_BUF struct buf text = { 0 };
	char *cursor;

	if (kfile_read(view->root, &text, "/proc/%d/syscall", id) < 0)
		return false;
	out->call = strtol(buf_str(&text), &cursor, 10);
	if (cursor == buf_str(&text))
		return false;
	FOR_EACH(argument, out->arguments, ARRAY_SIZE(out->arguments))
		*argument = strtoull(cursor, &cursor, 16);
	return true;
}

bool task_read_memory(pid_t tid, uint64_t address, void *out, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's. */
	struct iovec ours = { out, size }, theirs = { (void *)address, size };

	return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

bool task_read_mapping(const struct task_view *view, pid_t id, uint64_t address, char *out,
		       size_t size)
{
	int fd = kfile_open(view->root, O_RDONLY, "/proc/%d/maps", id);
	AUTO(fclose) FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (!maps) {
		close_fd(&fd);
		return false;
	}
	while (getline(&line, &capacity, maps) > 0) {
		char *cursor;
		uint64_t start = strtoull(line, &cursor, 16),
			 end = strtoull(cursor + 1, &cursor, 16);
		int name_at = 0;

		if (address < start)
			break;
		if (address >= end)
			continue;
		/* The name follows the permissions, the offset, the device and the inode. */
		sscanf(cursor, "%*s %*s %*s %*s %n", &name_at);
		cursor[strcspn(cursor, "\n")] = '\0';
		str_copy(out, size,
			 name_at && cursor[name_at] ? cursor + name_at : "anonymous memory");
		return true;
	}
	return false;
}
