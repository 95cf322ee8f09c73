/* Reads many results, one at a time, from the files and folders that a user has named. */
#pragma once

#include "result/run.h"

#define MANY_FILE_LIMIT 50000

/* A file that was left out. Its strings are owned. */
struct many_unread {
	char *file, *reason;
};

struct many_unread_list {
	struct many_unread *files;
	size_t count;
};

extern const struct schema_field many_unread_fields[];

/* Returns 0 or -ENOMEM. */
int many_add_unread(struct many_unread_list *list, const char *file, const char *reason);
/* Adds copies of the entries of `from`, and sorts the list by file. Returns 0 or -ENOMEM. */
int many_merge_unread(struct many_unread_list *list, const struct many_unread_list *from);
void many_free_unread(struct many_unread_list *list);

/* Takes a result, which lasts only for this call. Returns 0 or -ENOMEM. */
typedef int many_taker(void *context, const char *file, const struct result *result);

bool many_is_folder(const char *path);
/*
 * Reads each of `paths` that is a file, and the JSON files of each that is a folder. If a folder is
 * the only path, its files are named without it. A file that cannot be read is added to `unread`,
 * and it is an error only if no file can.
 */
int many_read(const char *const *paths, size_t count, many_taker *take, void *context,
	      struct many_unread_list *unread, struct error *err);
