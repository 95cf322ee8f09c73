/* A hash table from a thread's number on the host to the start of its wait. */

#include "noise/engines/passive/unmatched_waits.h"

#include <errno.h>

#include "base/hash.h"

struct unmatched_wait {
	pid_t host_tid;
	struct unmatched_waits_entry entry;
	UT_hash_handle hh;
};

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it loses track of uthash's links */
int unmatched_waits_add(struct unmatched_waits *waits, pid_t host_tid,
			struct unmatched_waits_entry entry)
{
	struct unmatched_wait *unmatched_wait = calloc(1, sizeof(*unmatched_wait));

	if (!unmatched_wait)
		return -ENOMEM;
	unmatched_wait->host_tid = host_tid;
	unmatched_wait->entry = entry;
	HASH_ADD_INT(waits->by_tid, host_tid, unmatched_wait);
	if (HASH_WAS_ADDED(unmatched_wait))
		return 0;
	free(unmatched_wait);
	return -ENOMEM;
}

struct unmatched_waits_entry unmatched_waits_take(struct unmatched_waits *waits, pid_t host_tid)
{
	struct unmatched_wait *unmatched_wait;

	HASH_FIND_INT(waits->by_tid, &host_tid, unmatched_wait);
	if (!unmatched_wait)
		return (struct unmatched_waits_entry){ 0 };

	struct unmatched_waits_entry entry = unmatched_wait->entry;
	HASH_DEL(waits->by_tid, unmatched_wait);
	free(unmatched_wait);
	return entry;
}

void unmatched_waits_free(struct unmatched_waits *waits)
{
	while (waits->by_tid)
		unmatched_waits_take(waits, waits->by_tid->host_tid);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
