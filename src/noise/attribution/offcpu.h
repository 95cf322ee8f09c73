/* What is known of threads that are off the CPU, and of wakings and IPIs that are on their way. */
#pragma once

#include "noise/attribution/accounting.h"

/* Who did something whose effect is still to come. */
struct offcpu_origin {
	char name[CAUSE_NAME_SIZE];
	uint64_t time_ns;
};

/* A thread that is off the CPU, and what it will carry on with. */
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

/* Finds or adds a thread, and forgets the one that was seen longest ago if it must. */
struct offcpu_thread *offcpu_table_get(struct offcpu_table *offcpu, pid_t host_tid,
				       uint64_t now_ns);

void offcpu_origin_note(struct offcpu_origin *origin, const char *name, uint64_t now_ns);
/* The name, once; "" if there is none, or if it is so old that it must have gone elsewhere. */
const char *offcpu_origin_take(struct offcpu_origin *origin, uint64_t now_ns);
