/*
 * Finds the stalls of watched threads in the kernel's events, and accounts for all of their time.
 * It needs the events of all CPUs in one time order. It reads no clock and no file, so tests can
 * replay a stream through it.
 *
 * It also follows the waits of other threads, as a watched thread may be waiting for one of them.
 * If memory runs out in any call, the next stall_tracker_advance fails.
 */
#pragma once

#include "noise/stalls/book.h"
#include "result/stack_names.h"
#include "trace/source.h"

struct stall_tracker;

struct stall_tracker_setup {
	const struct trace_targets *targets;
	enum trace_places places;
	/* A wake-up on an idle CPU is a stall only if it takes at least this long. */
	uint64_t waking_limit_ns;
};

/* It copies both arguments. NULL if memory ran out. */
struct stall_tracker *stall_tracker_new(const struct stall_tracker_setup *setup,
					const struct book_rules *rules);
/* Accepts NULL. */
void stall_tracker_free(struct stall_tracker *tracker);

/* Only the time between these counts. Each is UINT64_MAX until it is known. */
void stall_tracker_set_window(struct stall_tracker *tracker, uint64_t start_ns, uint64_t end_ns);
/* Stalls get their `unix_ns` by adding this to the events' times, from now on. */
void stall_tracker_set_wall_clock(struct stall_tracker *tracker, uint64_t offset_ns);
/* A quota has throttled the workload, so a long idle time after a wake-up counts as throttling. */
void stall_tracker_note_quota(struct stall_tracker *tracker);

/* Fills `sums->stalls` from now on. `sums` must stay in place until it is released. */
void stall_tracker_watch(struct stall_tracker *tracker, struct noise_thread *sums);
/* Completes `sums->stalls`. It does nothing if the thread is not watched. */
void stall_tracker_release(struct stall_tracker *tracker, struct noise_thread *sums);

void stall_tracker_feed(struct stall_tracker *tracker, const struct trace_event *event);
/* Counts the stalls that have ended. Every event up to `now_ns` must have been fed. 0 or -ENOMEM.
 */
int stall_tracker_advance(struct stall_tracker *tracker, uint64_t now_ns);
/* The longest sleep of a watched thread for which no reason could be seen. */
uint64_t stall_tracker_longest_unclassified_ns(const struct stall_tracker *tracker);
/* Passes on the ids of stacks that only the tracker holds, and holds those that are returned. */
void stall_tracker_keep_stacks(struct stall_tracker *tracker,
			       const struct stack_names_source *source);
