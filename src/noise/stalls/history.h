/*
 * Who has had a CPU lately. A waiting thread looks back at it when its wait ends, so that an event
 * costs the same however many threads wait.
 */
#pragma once

#include "noise/stalls/part.h"

#define HISTORY_ENTRIES 512

/* Allocate it with calloc. */
struct history {
	struct history_entry {
		uint64_t since_ns;
		struct stall_party holder; /* a thread with a host tid of 0 is the idle one */
	} entries[HISTORY_ENTRIES];
	uint64_t count; /* including those that were overwritten */
};

/* `holder` has the CPU from now on. An interrupt that has proved short is forgotten. */
void history_add(struct history *history, const struct stall_party *holder, uint64_t now_ns);
/*
 * Sums who had the CPU between two times, as the `other` and the duration of up to `limit` parts,
 * largest first. Returns their number. Time that is no longer known is in none of them.
 */
size_t history_sum(const struct history *history, uint64_t from_ns, uint64_t to_ns,
		   struct stall_part *out, size_t limit);

static inline bool history_is_idle(const struct stall_party *holder)
{
	return holder->id.kind == CAUSE_THREAD && !holder->id.task.host_tid;
}
