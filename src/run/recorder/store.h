/*
 * Saves results in a folder, on a thread of its own, so that a slow disk loses no event. It keeps
 * the files of the longest gaps, and never touches one that it has not made.
 *
 * The disk's interrupts may reach the very CPU that is watched. So no file is synced, and those of
 * gaps are written in rare batches; the first after a calm goes at once, as does one that was asked
 * for.
 */
#pragma once

#include "run/run.h"

#define RECORDER_STORE_LIMIT 100

struct recorder_store;

/* Makes the folder, and tries it. `request` is that of the run. */
int recorder_store_open(struct recorder_store **out, const char *folder,
			const struct run_request *request, struct error *err);
/* Whether a gap of that length would be kept now. */
bool recorder_store_wants(struct recorder_store *store, uint64_t gap_ns);
/*
 * Takes a malloc'd result that still lacks function names and findings. One without a trigger was
 * asked for, and its file is never removed.
 */
void recorder_store_add(struct recorder_store *store, struct result *result);
/* Sets `saved`, which includes the files that it is about to write, and `unwritten`. */
void recorder_store_count(struct recorder_store *store, struct result_recording *out);
/* Takes nothing more, and writes what is waiting. False if that is not done in time. */
bool recorder_store_flush(struct recorder_store *store, uint64_t timeout_ns);
/* The same, with much patience. Returns the first failure of any file. */
int recorder_store_finish(struct recorder_store *store, struct error *err);
/* After that: the name of the longest gap's file, or NULL. */
const char *recorder_store_longest(const struct recorder_store *store);
void recorder_store_free(struct recorder_store *store);
