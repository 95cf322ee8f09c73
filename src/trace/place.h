/*
 * Where a thread is in the kernel at one moment: in which system call, and what it waits for. The
 * BPF programs read this file too, so it holds only types of a fixed size.
 */
#pragma once

#include <linux/types.h>

enum place_flag {
	/* The source has looked at the thread. Without this, only the next two flags are valid. */
	PLACE_KNOWN = 1 << 0,
	PLACE_UNINTERRUPTIBLE = 1 << 1,
	PLACE_STOPPED = 1 << 2, /* by a signal, a debugger or the freezer */
	PLACE_IN_CALL = 1 << 3,
	/* It has been in this very call since the last tick, or since it got the CPU. */
	PLACE_SAME_CALL = 1 << 4,
	PLACE_RUNS_GUEST = 1 << 5, /* the call is KVM_RUN, whose time is a virtual machine's own */
	PLACE_IO_WAIT = 1 << 6,
	PLACE_MEMORY_STALL = 1 << 7,
	PLACE_KERNEL_LOCK = 1 << 8,
	PLACE_MMAP_LOCK = 1 << 9,
	PLACE_THROTTLED = 1 << 10, /* a CPU quota holds it back */
	PLACE_EXITING = 1 << 11,
};

enum place_futex {
	PLACE_FUTEX_NONE,
	PLACE_FUTEX_IDLE,    /* a condition variable, a semaphore or pthread_join */
	PLACE_FUTEX_UNCLEAR, /* it may be a lock, or a wait for work */
	PLACE_FUTEX_MUTEX,
	PLACE_FUTEX_PI_MUTEX,
	PLACE_FUTEX_RWLOCK,
};

struct place {
	__u16 flags;
	__u16 call;  /* its number, with PLACE_IN_CALL */
	__u32 futex; /* enum place_futex */
};

/* The call of a 32-bit program, whose numbers are not ours. */
#define PLACE_FOREIGN_CALL 0xffff

/* The arguments of a futex call in which a thread sleeps. */
struct place_futex_call {
	__u64 address;
	__u32 operation, value;
	__u32 has_memory; /* `before` and `after` could be read */
	struct {
		__u32 before[3]; /* the words in front of the futex, in the order of memory */
		__u32 futex;
		__u32 after[4];
	} memory;
};

#define PLACE_TID_LIMIT (1U << 22)

/* glibc's mutex has its count of recursions, its owner, its users and its kind after the futex. */
static inline _Bool place_is_held_mutex(const struct place_futex_call *call)
{
	const __u32 *after = call->memory.after;
	_Bool is_recursive = (after[3] & 3) == 1;

	return (!after[0] || is_recursive) && after[1] && after[1] < PLACE_TID_LIMIT && after[2] &&
	       after[2] < PLACE_TID_LIMIT && (after[3] & 0x7fc00) == 0;
}

/*
 * glibc's read-write lock starts with its readers, whose low bits show a writer. It has two futexes
 * after its count of writers, and then two words of padding.
 */
static inline _Bool place_is_held_rwlock(const struct place_futex_call *call)
{
	const __u32 *before = call->memory.before, *after = call->memory.after;

	if (call->address % 8 == 0)
		return before[1] & 3 && !after[1] && !after[2];
	return before[0] & 3 && !after[0] && !after[1];
}

static inline _Bool place_is_count(__u32 word)
{
	return word && word < 1 << 16;
}

/*
 * glibc's condition variable has two futexes after its count of waiters, which is in steps of 8. A
 * semaphore waits for 0, and has its count of waiters after the futex.
 */
static inline _Bool place_is_condition_or_semaphore(const struct place_futex_call *call)
{
	const __u32 *before = call->memory.before;

	return place_is_count((call->address % 8 == 0 ? before[2] : before[1]) / 8) ||
	       (!call->value && place_is_count(call->memory.after[0]));
}

/* Tells the C library's locks from its waits for work, by how it asks the kernel to wait. */
static inline enum place_futex place_futex_of(const struct place_futex_call *call)
{
	enum {
		WAIT = 0,
		LOCK_PI = 6,
		WAIT_BITSET = 9,
		WAIT_REQUEUE_PI = 11,
		LOCK_PI2 = 13,
		COMMAND = 0x7f,
		BY_WALL_CLOCK = 0x100,
		CEILING_SHIFT = 19, /* a mutex with a priority ceiling has that in its upper bits */
		ROBUST_KIND = 16,
		TID_MASK = 0x3fffffff,
	};
	__u32 command = call->operation & COMMAND, value = call->value;
	_Bool is_contended = (value & ((1 << CEILING_SHIFT) - 1)) == 2;
	/* A robust mutex holds its owner, and the top bit for its waiters. So does musl's. */
	_Bool has_owner = value >> 31 && value & TID_MASK && (value & TID_MASK) < PLACE_TID_LIMIT;

	if (command == LOCK_PI || command == LOCK_PI2)
		return PLACE_FUTEX_PI_MUTEX;
	if (command == WAIT_REQUEUE_PI)
		return PLACE_FUTEX_IDLE;
	if (command != WAIT && command != WAIT_BITSET)
		return PLACE_FUTEX_UNCLEAR;
	if (has_owner && command == WAIT)
		return PLACE_FUTEX_MUTEX;
	if (!call->has_memory)
		return PLACE_FUTEX_UNCLEAR;
	if ((has_owner && call->memory.after[3] & ROBUST_KIND) ||
	    (is_contended && place_is_held_mutex(call)))
		return PLACE_FUTEX_MUTEX;
	/* Older glibc waits like this for work, and always for 0. */
	if (command == WAIT)
		return !value && place_is_condition_or_semaphore(call) ? PLACE_FUTEX_IDLE
								       : PLACE_FUTEX_UNCLEAR;
	if ((value == 2 || value == 3) && place_is_held_rwlock(call))
		return PLACE_FUTEX_RWLOCK;
	/* From glibc 2.41 a condition variable waits for any value. Rust's mutex waits for 2. */
	if (value != 2 && place_is_condition_or_semaphore(call))
		return PLACE_FUTEX_IDLE;
	/* Only glibc names the wall clock for a wait. Rust and others leave that flag out. */
	return !value || call->operation & BY_WALL_CLOCK ? PLACE_FUTEX_IDLE : PLACE_FUTEX_UNCLEAR;
}
