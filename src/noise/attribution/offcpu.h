/* What is known of threads that are off the CPU, and of wakings and IPIs that are on their way. */
#pragma once

#include "noise/attribution/accounting.h"

/* Who did something whose effect is still to come. */
struct origin {
	char name[CAUSE_NAME_SIZE];
	uint64_t time_ns;
};

/* A thread that is off the CPU, and what it will carry on with. */
struct waiting_thread {
	pid_t host_tid;
	uint64_t used_ns;
	bool was_preempted, in_softirq;
	struct activity activity;
	struct activity softirq; /* on PREEMPT_RT a softirq can be preempted */
	struct origin waking;
	char waker[CAUSE_NAME_SIZE];
};

/* Start from `{ 0 }`. */
struct offstage {
	struct waiting_thread threads[32];
};

/* Finds or adds a thread, and forgets the one that was seen longest ago if it must. */
struct waiting_thread *offstage_thread(struct offstage *offstage, pid_t host_tid, uint64_t now_ns);

void origin_note(struct origin *origin, const char *name, uint64_t now_ns);
/* The name, once; "" if there is none, or if it is so old that it must have gone elsewhere. */
const char *origin_take(struct origin *origin, uint64_t now_ns);
