/* What is on one CPU, and what was on it lately. */
#pragma once

#include "noise/attribution/wakeup_split.h"
#include "trace/event.h"

#define CPU_HISTORY_LENGTH 32
#define CPU_HISTORY_DEPTH 6

struct cpu_history_entry {
	uint64_t from_ns;
	struct wakeup_stretch stretch; /* it takes the sleeper for any other thread */
	struct cause_id holder;
};

/* Start from `{ 0 }`. */
struct cpu_history {
	uint64_t now_ns;
	bool is_known, is_losing;
	struct cause_id task;
	struct cpu_history_handler {
		struct cause_id id;
		uint64_t since_ns;
	} handlers[CPU_HISTORY_DEPTH];
	size_t depth;
	struct cpu_history_entry entries[CPU_HISTORY_LENGTH];
	uint64_t count; /* including those that were overwritten */
};

/* Adds the time up to `now_ns` as an entry, and returns that. NULL if no time has passed. */
const struct cpu_history_entry *cpu_history_advance(struct cpu_history *history, uint64_t now_ns);
/* Takes an event of this CPU, once the history has been advanced to its time. */
void cpu_history_apply(struct cpu_history *history, const struct trace_event *event);
/* When the running handler was entered; 0 if none runs. */
uint64_t cpu_history_handler_ns(const struct cpu_history *history);
