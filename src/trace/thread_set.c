/* Adds threads to a set, and removes them. */

#include "trace/thread_set.h"

#include "base/util.h"

/* Replaces one entry of the bucket. False if it has no such entry. */
static bool replace(struct thread_set_bucket *bucket, __u32 old, __u32 new)
{
	FOR_EACH(entry, bucket->host_tids, THREAD_SET_WAYS)
		if (*entry == old) {
			*entry = new;
			return true;
		}
	return false;
}

void thread_set_add(struct thread_set *set, __u32 host_tid)
{
	struct thread_set_bucket *bucket = &set->buckets[host_tid % THREAD_SET_BUCKETS];

	if (!replace(bucket, 0, host_tid))
		bucket->overflow++;
	set->count++;
	set->changes++;
}

void thread_set_remove(struct thread_set *set, __u32 host_tid)
{
	struct thread_set_bucket *bucket = &set->buckets[host_tid % THREAD_SET_BUCKETS];

	if (!replace(bucket, host_tid, 0))
		bucket->overflow--;
	set->count--;
	set->changes++;
}
