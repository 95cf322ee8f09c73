/* LIKWID's lock file. Whoever owns it has the hardware counters, so a prolog chowns it for a job.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Creates the file unless it exists, since a prolog's chown needs one. */
int likwid_lock_create(const char *path, struct error *err);
/* Whether someone other than root, this process's user or `our_uid` owns it. `why` then says so. */
bool likwid_lock_is_taken(const char *path, uid_t our_uid, struct error *why);
