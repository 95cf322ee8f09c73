/* A list of threads' ids. Start from `{ 0 }`. */
#pragma once

#include "rdt/resctrl.h"

struct tids {
	pid_t *ids;
	size_t count;
};

#define AUTO_TIDS __attribute__((cleanup(tids_free)))
void tids_free(struct tids *tids);
void tids_add(struct tids *tids, pid_t tid);
/* Compares two ids, or two structs that start with one. */
int tids_compare(const void *a, const void *b);
/* The list must be sorted for these two, and for the second only `others`. */
bool tids_have(const struct tids *tids, pid_t tid);
void tids_subtract(struct tids *tids, const struct tids *others);
/* Adds the threads of the resctrl group at `path`, and sorts the list. */
void tids_read(const struct resctrl *resctrl, const char *path, struct tids *tids);
