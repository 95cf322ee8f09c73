/*
 * A *stall* belongs to a thread: a stretch in which it had work to do, and made no progress in its
 * own code. These are the types in which a result keeps a thread's stalls, and all of its time.
 */
#pragma once

#include "result/cause.h"

#define STALL_WORST_LIMIT 5
/* A thread has at most this many groups, and then one more for each reason. */
#define STALL_GROUP_LIMIT 16
#define STALL_GROUP_STACK_LIMIT 6

/* The reasons' names are released. Their order means nothing. */
enum stall_reason {
	STALL_PREEMPTED,
	STALL_THROTTLED,
	STALL_LOCK,
	STALL_IO,
	STALL_RECLAIM,
	STALL_KERNEL_LOCK,
	STALL_PAGE_FAULT,
	STALL_SYSCALL,
	STALL_UNKNOWN,
	STALL_FUTEX, /* it may as well have been a wait for work */
	STALL_SLEEP, /* only in a chain: a lock's holder slept of its own accord */
	STALL_REASONS,
	STALL_UNRECOGNISED = STALL_REASONS, /* only in a file from a later release */
};
extern const char *const stall_reason_names[STALL_REASONS + 1]; /* ends with NULL */

/* The names of some things that a thread can wait for. Others are named after their system call. */
#define STALL_NAME_MUTEX "mutex"
#define STALL_NAME_PI_MUTEX "PI mutex"
#define STALL_NAME_RWLOCK "read-write lock"
#define STALL_NAME_MMAP_LOCK "mmap_lock"
#define STALL_NAME_FAULT "page fault"
#define STALL_NAME_STOPPED "stopped"

/* The classes of scheduling, as a thread's priority in a trace event shows them. */
enum stall_class {
	STALL_CLASS_NOT_KNOWN,
	STALL_CLASS_ORDINARY,
	STALL_CLASS_REALTIME,
	STALL_CLASS_DEADLINE,
};
extern const char *const stall_class_names[]; /* ends with NULL */

/* A thread or an interrupt that has a part in a stall. Its name is "" if there is none. */
struct stall_party {
	struct cause_id id;
	enum stall_class class;
	int priority; /* the real-time priority, or else the nice value */
	bool has_cpu;
	int cpu;
};

/* One reason's time in a stall, or in the stall of a thread that the victim waited for. */
struct stall_link {
	enum stall_reason reason;
	const char *unrecognised_reason; /* the file's word for it, which the result owns */
	/* 0 for the victim's own time, 1 for the thread that it waited for, and so on. */
	uint64_t depth;
	struct stall_party thread; /* whose time it is; only from a depth of 1 */
	uint64_t duration_ns;
	char name[32];	   /* the kind of lock, or the system call, or "" */
	uint64_t address;  /* of the lock, or of one of the faults; or 0 */
	char device[32];   /* the disk, or "" */
	char mapping[128]; /* that holds a fault's address, or "" */
	/* Who had the CPU meanwhile, if the reason is STALL_PREEMPTED, and else who ended the wait.
	 */
	struct stall_party other;
	bool is_inversion;	     /* a real-time thread waited for an ordinary one */
	uint64_t stack, other_stack; /* as in struct noise_link */
};

struct stall {
	uint64_t at_ns; /* from the start of the run */
	uint64_t unix_ns;
	uint64_t duration_ns;
	enum stall_reason reason; /* of the first link */
	const char *unrecognised_reason;
	int cpu;	    /* where the victim was at its end */
	bool is_sampled;    /* ticks showed a part of it, so its length may be off by one tick */
	bool is_unfinished; /* it still went on when the run ended, or when the thread was lost */
	/*
	 * The links of depth 0 add up to the duration, and the leading one comes first. The deeper
	 * ones follow that link's `other` to the root.
	 */
	struct stall_link *chain;
	size_t chain_count;
};

/* A thread's stalls that have the same reason, and the same lock or system call. */
struct stall_group {
	struct stall_link longest; /* the leading link of the longest */
	uint64_t count, total_ns, max_ns;
	uint64_t over_limit, over_limit_ns; /* as in struct cause */
	bool is_unjudged; /* these waits may have been for work; see docs/stalls.md */
	/* The victim's have RELATION_FUNCTION, and those of the other side RELATION_WOKEN_BY. */
	struct cause_stack *stacks;
	size_t stack_count;
};

/* Where a thread's time went. With the `total_ns` of its groups, these add up to `lifetime_ns`. */
struct stall_times {
	uint64_t lifetime_ns; /* the part of the run in which it existed and was watched */
	uint64_t own_ns;
	uint64_t idle_ns;   /* asleep, waiting for work */
	uint64_t waking_ns; /* from a wake-up on an idle CPU until it ran, unless that took long */
	uint64_t unclassified_ns; /* asleep, for a reason that could not be seen */
	uint64_t unseen_ns;	  /* events were lost, or it was on a CPU that is not traced */
};

/* Start from `{ 0 }`. */
struct stall_summary {
	struct stall_times times;
	/* These and `worst` leave out the groups that are not judged. */
	uint64_t count, total_ns, p50_ns, p99_ns, p999_ns, max_ns;
	uint64_t certain_max_ns;    /* without the guessed ends of sampled calls; it is not saved */
	struct stall_group *groups; /* largest `max_ns` first */
	size_t group_count;
	struct stall *worst; /* longest first */
	size_t worst_count;
};

/* Frees what the summary owns, and leaves it empty. */
void stall_summary_free(struct stall_summary *summary);
/* The copy owns its chain. Returns 0 or -ENOMEM. */
int stall_duplicate(struct stall *copy, const struct stall *stall);
/* The name may come from a file, so it is no safer to print than a thread's. */
const char *stall_link_reason_name(const struct stall_link *link);
/* Sets a party's class and priority from a priority as in trace events. */
void stall_party_set_rank(struct stall_party *party, int rank);

static inline bool stall_party_is_known(const struct stall_party *party)
{
	return party->id.name[0];
}

/* Whether the thread was ready to run, rather than asleep or at work in the kernel. */
static inline bool stall_reason_is_runnable(enum stall_reason reason)
{
	return reason == STALL_PREEMPTED || reason == STALL_THROTTLED;
}

/* Whether the thread waited for another thread, rather than for a device or for memory. */
static inline bool stall_reason_has_holder(enum stall_reason reason)
{
	return reason == STALL_LOCK || reason == STALL_KERNEL_LOCK || reason == STALL_FUTEX;
}
