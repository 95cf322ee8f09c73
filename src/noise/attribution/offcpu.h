/* What attribution remembers of descheduled threads. */
#pragma once

#include "noise/attribution/origins.h"

/* A descheduled thread, and the state with which it will resume. */
struct offcpu_thread {
	pid_t host_tid;
	uint64_t used_ns;
	bool was_preempted, in_softirq;
	struct accounting_span span;
	struct accounting_span softirq; /* on PREEMPT_RT a softirq can be preempted */
	struct origins_pending waking;
	struct accounting_origin waker;
};

/* Start from `{ 0 }`. */
struct offcpu_table {
	struct offcpu_thread threads[32];
};

/* Finds or adds a thread. A full table forgets the thread that was seen longest ago. */
struct offcpu_thread *offcpu_table_get(struct offcpu_table *offcpu, pid_t host_tid,
				       uint64_t now_ns);
