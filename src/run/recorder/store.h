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

#define ARCHIVE_LIMIT 100

struct archive;

/* Makes the folder, and tries it. `request` is that of the run. */
int archive_open(struct archive **out, const char *folder, const struct measure_request *request,
		 struct error *err);
/* Whether a gap of that length would be kept now. */
bool archive_wants(struct archive *archive, uint64_t gap_ns);
/*
 * Takes a malloc'd result that still lacks function names and findings. One without a trigger was
 * asked for, and its file is never removed.
 */
void archive_add(struct archive *archive, struct result *result);
/* Sets `saved`, which includes the files that it is about to write, and `unwritten`. */
void archive_count(struct archive *archive, struct recording *out);
/* Takes nothing more, and writes what is waiting. False if that is not done in time. */
bool archive_flush(struct archive *archive, uint64_t patience_ns);
/* The same, with much patience. Returns the first failure of any file. */
int archive_finish(struct archive *archive, struct error *err);
/* After that: the name of the longest gap's file, or NULL. */
const char *archive_longest(const struct archive *archive);
void archive_free(struct archive *archive);
