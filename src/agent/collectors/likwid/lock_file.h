/* LIKWID's lock file. Its owner has the hardware counters, so a prolog chowns it for a job. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Creates the file unless it exists, since a prolog's chown needs one. */
int likwid_lock_create(const char *path, struct error *err);
/* The user of cc-metric-collector's packages, to whom an epilog gives the file back, or root. */
uid_t likwid_lock_former_owner(void);
/* Whether someone other than root, this process's user or these two owns it. `why` then says so. */
bool likwid_lock_is_taken(const char *path, uid_t our_uid, uid_t former_owner, struct error *why);
