/*
 * Files of /sys and /proc, read under a movable root. The root is "" for this machine, or a
 * directory that holds a captured tree or a host's mounts. A path is a printf format that starts
 * with "/". The functions that return an int give 0 or a negated errno.
 */
#pragma once

#include <glob.h>

#include "base/cpuset.h"

/* Returns a descriptor, or a negated errno. */
PRINTF_LIKE(3, 4) int kfile_open(const char *root, int flags, const char *path, ...);
PRINTF_LIKE(2, 3) bool kfile_exists(const char *root, const char *path, ...);

/* Replaces `out` with the file's text, less its last newline. */
PRINTF_LIKE(3, 4) int kfile_read(const char *root, struct buf *out, const char *path, ...);
/* Reads a decimal number. -EINVAL if the file holds anything else. */
PRINTF_LIKE(3, 4) int kfile_number(const char *root, int64_t *out, const char *path, ...);
/* Reads a CPU list. A file that cannot be read gives the empty set, besides the error. */
PRINTF_LIKE(3, 4) int kfile_cpus(const char *root, struct cpuset *out, const char *path, ...);
/* Reads a hexadecimal CPU mask in the same way. */
PRINTF_LIKE(3, 4) int kfile_mask(const char *root, struct cpuset *out, const char *path, ...);

/* Replaces the file's text with `text`, in one write. */
PRINTF_LIKE(3, 4) int kfile_write(const char *root, const char *text, const char *path, ...);

/* The paths that match a shell pattern, sorted and without the root. */
struct kfile_list {
	const char **paths;
	size_t count;
	glob_t glob;
};
#define AUTO_KFILE_LIST __attribute__((cleanup(kfile_list_free)))
PRINTF_LIKE(2, 3) struct kfile_list kfile_glob(const char *root, const char *pattern, ...);
void kfile_list_free(struct kfile_list *list);

/* Finds `key` in lines of "KEY VALUE" or "KEY: VALUE". Returns where its value starts, or NULL. */
const char *kfile_find_key(const char *text, const char *key);
