/* Finds the very file that a process has mapped, and not what has taken its name since. */
#pragma once

#include <sys/stat.h>

#include "trace/stacks/mapping.h"

/*
 * Ids in /proc of a process and of its nearest ancestors, 0 where unknown. A process that has ended
 * probably had the root folder of one of them.
 */
struct mapped_file_users {
	pid_t ids[4];
};

struct mapped_file {
	int fd;
	struct stat status;
	int root_fd; /* the root folder in which its path and its debug file are; may be negative */
};

/* Returns 0, -EPERM if a capability would have helped, or -ENOENT. It may hang on a dead mount. */
int mapped_file_open(const char *root, const struct mapping *mapping,
		     const struct mapped_file_users *users, struct mapped_file *out);
void mapped_file_close(struct mapped_file *file);
