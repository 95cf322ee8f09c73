/*
 * Holds the recorder's results until their stacks have names, and then hands them to the store. It
 * runs on the thread that reads the trace, which must not wait for the stack table.
 */
#pragma once

#include "run/recorder/store.h"
#include "trace/stacks/table.h"

/* The first names need symbol files to be read, and many spikes may come meanwhile. */
#define RECORDER_NAMING_LIMIT RECORDER_STORE_LIMIT

struct recorder_naming_entry {
	struct result *result;
	uint64_t deadline_ns;
};

/* Start from zero, with a store. */
struct recorder_naming {
	struct recorder_store *store;
	struct stack_table *stacks; /* NULL if there is none; the results then get no stacks */
	struct recorder_naming_entry entries[RECORDER_NAMING_LIMIT]; /* oldest first */
	size_t count;
};

/* Each of these returns 0, or -ENOMEM if a result was lost. */

/* Takes a malloc'd result. If too many wait, the oldest goes on with the names that it has. */
int recorder_naming_add(struct recorder_naming *naming, struct result *result);
/* Hands on the results whose stacks are named, or that have waited too long. */
int recorder_naming_poll(struct recorder_naming *naming);
/* Hands on every result. */
int recorder_naming_flush(struct recorder_naming *naming);
