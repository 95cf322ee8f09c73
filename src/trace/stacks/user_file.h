/*
 * Opens files whose paths and contents any user can choose, although we may be root. The functions
 * that return a descriptor give a negated errno on failure. All of them may hang on a dead mount.
 */
#pragma once

#include <sys/stat.h>

#include "base/util.h"

/* The root folder of a process, for user_file_find. An `id` of 0 gives that of `root` itself. */
int user_file_root(const char *root, pid_t id);
/*
 * Looks up a path without opening the file, and returns an O_PATH descriptor. Neither a symbolic
 * link nor ".." leads out of `root_fd`. With O_NOFOLLOW in `flags`, the file must not be a link.
 */
int user_file_find(int root_fd, const char *path, int flags);
/*
 * Opens what an O_PATH descriptor stands for, if it is a regular file that holds data. Opening a
 * device or a FIFO, or reading one of the kernel's own files, could block or change something.
 */
int user_file_open(int path_fd, struct stat *status);
/* Reads exactly `size` bytes. A file is never mapped for this, as it may be truncated meanwhile. */
bool user_file_read(int fd, uint64_t offset, void *out, size_t size);

static inline int64_t user_file_time_ns(struct timespec time)
{
	/* A user can set a file's times to anything. */
	return MAX(MIN(time.tv_sec, INT64_C(1) << 33), 0) * 1000000000 + time.tv_nsec;
}
