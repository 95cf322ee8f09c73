/*
 * Takes the readings on a thread of their own, on housekeeping CPUs. A reading can block in the
 * kernel for good, and the caller must not block with it.
 */
#pragma once

#include "rdt/rdt.h"

struct rdt_reader;

/* Works like rdt_open. The callback of the request's notices runs on the reader's thread. */
int rdt_reader_open(struct rdt_reader **out, const struct rdt_request *request, struct error *err);
/* Begins a reading, unless one is under way. */
void rdt_reader_ask(struct rdt_reader *reader);
/* Waits for the reading, which stays valid until the next is asked for. NULL after a timeout. */
const struct rdt *rdt_reader_await(struct rdt_reader *reader, uint64_t patience_ns);
/* Whether the thread has used CPU time since the last call: a slow one has, a hung one has not. */
bool rdt_reader_has_moved(struct rdt_reader *reader);
/*
 * Returns false if the thread makes no progress for `patience_ns`. The thread then lives on, and so
 * must everything that the request points to.
 */
bool rdt_reader_close(struct rdt_reader *reader, uint64_t patience_ns);

#define RDT_STALLED                                                                              \
	"the kernel has not finished a reading; resctrl is slow, or waits for the first CPU of " \
	"an L3 cache"
