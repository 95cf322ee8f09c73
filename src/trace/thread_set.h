/*
 * A set of threads by their numbers on the host, in a flat table that BPF programs can read. An
 * entry never moves, so the table may be copied word by word while they do.
 */
#pragma once

#include <linux/types.h>

#define THREAD_SET_BUCKETS 1024
#define THREAD_SET_WAYS 4

struct thread_set_bucket {
	__u32 host_tids[THREAD_SET_WAYS];
	__u32 overflow; /* members that found no room. While there are any, every number matches. */
};

/* Start from `{ 0 }`. */
struct thread_set {
	__u32 count;
	__u32 changes; /* grows with every change */
	struct thread_set_bucket buckets[THREAD_SET_BUCKETS];
};

/* The thread must not be a member yet. */
void thread_set_add(struct thread_set *set, __u32 host_tid);
/* The thread must be a member. */
void thread_set_remove(struct thread_set *set, __u32 host_tid);

/* True for every member. With thousands of members, it may be true for other threads too. */
static inline _Bool thread_set_has(const struct thread_set *set, __u32 host_tid)
{
	const struct thread_set_bucket *bucket = &set->buckets[host_tid % THREAD_SET_BUCKETS];

	if (!host_tid)
		return 0;
	for (int way = 0; way < THREAD_SET_WAYS; way++)
		if (bucket->host_tids[way] == host_tid)
			return 1;
	return bucket->overflow;
}
