/*
 * What the programs that capture stacks and origins share with their reader (capture.h).
 *
 * Stacks are large, so they have a ring of their own and never displace an event. Each stack has a
 * serial number, and events refer to it by that. The number 0 stands for no stack.
 */
#pragma once

#include "trace/bpf/records.h"
#include "trace/thread_set.h"

#define CAPTURE_KERNEL_DEPTH 48
#define CAPTURE_REGISTER_WORDS 34 /* the longer of x86-64's and arm64's user registers */
#define CAPTURE_USER_BYTES 8192

/* These go through a CPU's ring. The comments give each type's struct, and what its `value` is. */
enum capture_type {
	CAPTURE_SAMPLE = RECORD_FIRST_CAPTURED, /* record_event: the stack */
	CAPTURE_SLEEP_SAMPLE,			/* record_event: the stack */
	CAPTURE_SOFTIRQ_RAISE,			/* capture_raise: the softirq's number */
	CAPTURE_TICK_STOP,			/* record_head: the tick's dependencies */
	CAPTURE_STEAL,				/* capture_steal */
	CAPTURE_TIMER,				/* capture_function */
	CAPTURE_WORK,				/* capture_function */
	CAPTURE_TYPES_END,
};

struct capture_raise {
	struct record_event event;
	__u32 stack;
};

struct capture_steal {
	struct record_head head;
	__u64 steal_ns;
};

enum capture_requester {
	CAPTURE_BY_UNKNOWN,
	CAPTURE_BY_THREAD,
	CAPTURE_BY_INTERRUPT,
};

/* Who armed a timer or queued work. */
struct capture_origin {
	__u64 name[RECORD_NAME_SIZE / 8];
	__u32 host_tid, pid, tid;
	__u32 stack;
	__u32 cpu;
	__u32 requester; /* enum capture_requester */
};

struct capture_function {
	struct record_event event;
	__u64 address;
	struct capture_origin origin;
	__u64 deadline_ns, slack_ns; /* of an hrtimer, on the records' clock; else 0 */
};

/* The only record of the ring "capture_stacks", which all CPUs share. */
struct capture_stack {
	__u64 time_ns;
	__u32 serial;
	__u32 host_tid, host_pid, pid, tid;
	__s32 kernel_size; /* in bytes; negative if the kernel could not unwind */
	__u32 user_size;   /* 0 if there is no user part */
	__u32 is_of_interrupted;
	__u64 kernel[CAPTURE_KERNEL_DEPTH];
	__u64 registers[CAPTURE_REGISTER_WORDS]; /* the start of the kernel's struct pt_regs */
	__u8 user[CAPTURE_USER_BYTES];		 /* from the stack pointer upwards */
};

/* The only element of the map "capture_shared", which the reader has in its memory too. */
struct capture_shared {
	__u64 skipped;		    /* stacks that exceeded a budget, or found no room */
	struct thread_set workload; /* the reader writes this */
};
