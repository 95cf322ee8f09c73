/* What attribution remembers of descheduled threads, and of wake-ups and IPIs in flight. */
#pragma once

#include "noise/attribution/accounting.h"

/* The waker of a thread, or the sender of an IPI, that has not arrived yet. */
struct offcpu_origin {
	char name[CAUSE_NAME_SIZE];
	uint64_t time_ns;
};

/* A descheduled thread, and the state with which it will resume. */
struct offcpu_thread {
	pid_t host_tid;
	uint64_t used_ns;
	bool was_preempted, in_softirq;
	struct accounting_span span;
	struct accounting_span softirq; /* on PREEMPT_RT a softirq can be preempted */
	struct offcpu_origin waking;
	char waker[CAUSE_NAME_SIZE];
};

/* Start from `{ 0 }`. */
struct offcpu_table {
	struct offcpu_thread threads[32];
};

/* Finds or adds a thread. A full table forgets the thread that was seen longest ago. */
struct offcpu_thread *offcpu_table_get(struct offcpu_table *offcpu, pid_t host_tid,
				       uint64_t now_ns);

void offcpu_origin_note(struct offcpu_origin *origin, const char *name, uint64_t now_ns);
/* Returns the name and forgets it. "" if there is none, or if it is too old to belong here. */
const char *offcpu_origin_take(struct offcpu_origin *origin, uint64_t now_ns);
