/*
 * Saves the recorder's results in a folder. It writes on a thread of its own, so that a slow disk
 * loses no event. It keeps the files of the longest gaps, and removes only files that it has made.
 *
 * The disk's interrupts may reach the watched CPU. So no file is synced, and the files of gaps are
 * written in batches, some seconds apart. The first file after a pause is written at once, and so
 * is a file that is saved on demand.
 */
#pragma once

#include "run/run.h"

#define RECORDER_STORE_LIMIT 100 /* files of gaps */

struct recorder_store;

/* Makes the folder, and checks that it can be written. `request` is that of the run. */
int recorder_store_open(struct recorder_store **out, const char *folder,
			const struct run_request *request, struct error *err);
/* Returns whether a gap of that length is among the longest so far. */
bool recorder_store_wants(struct recorder_store *store, uint64_t gap_ns);
/*
 * Takes a malloc'd result, adds its function names and findings, and saves it. A result without a
 * trigger is one that is saved on demand, and its file is never removed.
 */
void recorder_store_add(struct recorder_store *store, struct result *result);
/* Frees a malloc'd result that will not be added. Accepts NULL. */
void recorder_store_discard(struct result *result);
DEFINE_AUTO(struct result *, recorder_store_discard)
/* Sets `unwritten`, and `saved`, which includes the files that are about to be written. */
void recorder_store_count(struct recorder_store *store, struct result_recording *out);
/* Writes all that is waiting; nothing may be added after it. Returns false at the timeout. */
bool recorder_store_flush(struct recorder_store *store, uint64_t timeout_ns);
/* Flushes with a long timeout. Returns the first failure of any file. */
int recorder_store_finish(struct recorder_store *store, struct error *err);
/* After recorder_store_finish, returns the name of the longest gap's file, or NULL. */
const char *recorder_store_longest(const struct recorder_store *store);
/* Finishes first. If a write hangs, the writer keeps the store until the program exits. */
void recorder_store_free(struct recorder_store *store);
