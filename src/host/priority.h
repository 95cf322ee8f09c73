/* A scheduling policy with its parameters, written as rtla writes it. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

#define PRIORITY_FIRST_ORDINARY_RANK 100

/* `{ 0 }` is SCHED_OTHER at nice 0. */
struct priority {
	int policy;			/* SCHED_OTHER, SCHED_FIFO, ... */
	int level;			/* the nice value, or the real-time priority */
	uint64_t runtime_ns, period_ns; /* SCHED_DEADLINE */
};

/* Reads o:NICE, f:PRIORITY, r:PRIORITY or d:RUNTIME:PERIOD, whose bare numbers are ns. */
int priority_parse(const char *text, struct priority *out, struct error *err);
void priority_format(const struct priority *priority, struct buf *out);
bool priority_is_realtime(const struct priority *priority);
/* Whether the policy is real-time or SCHED_DEADLINE. */
bool priority_outranks_ordinary(const struct priority *priority);
/*
 * The priority as tracepoints show it. A lower number runs first: SCHED_DEADLINE is -1, and
 * real-time priorities are below 100.
 */
int priority_kernel_rank(const struct priority *priority);

/* "other", "fifo", "rr", "batch", "idle", "deadline", or "unknown". */
const char *priority_policy_name(const struct priority *priority);
/* Reads a thread's policy and level, but not a deadline's times. False if the thread is gone. */
bool priority_read(pid_t tid, struct priority *out);
/* Reads the calling thread's priority. False if that is the default, or SCHED_DEADLINE. */
bool priority_is_inherited(struct priority *out);
/* Whether we may give a thread that priority. A short-lived child tries it. */
bool priority_is_permitted(const struct priority *priority);
/* Sets a thread's priority. If the kernel refuses, the error says what would allow it. */
int priority_apply(const struct priority *priority, pid_t tid, struct error *err);
