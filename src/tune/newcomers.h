/* Tasks that were born after apply have inherited its changes, and undo must reach them too. */
#pragma once

#include "tune/change.h"

/*
 * Appends a change for each thread that has inherited a narrowed affinity since `started_ns`, and
 * for each process that was born in the partition. With `lists_all`, every other thread that is not
 * listed gets one that keeps its affinity. `changes` must be sorted. Returns 0 or -ENOMEM.
 */
int tune_newcomers_add(struct tune_changes *changes, const struct host *host, uint64_t started_ns,
		       bool lists_all);
