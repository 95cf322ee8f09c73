/* A hash table from a thread's number on the host to the start of its wait. */

#include "noise/engines/passive/unmatched_waits.h"

#include <errno.h>

#include "base/hash.h"

struct unmatched_wait {
	pid_t host_tid;
	uint64_t since_ns;
	UT_hash_handle hh;
};

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it loses track of uthash's links */
int unmatched_waits_add(struct unmatched_waits *waits, pid_t host_tid, uint64_t since_ns)
{
	struct unmatched_wait *unmatched_wait = calloc(1, sizeof(*unmatched_wait));

	if (!unmatched_wait)
		return -ENOMEM;
	unmatched_wait->host_tid = host_tid;
	unmatched_wait->since_ns = since_ns;
	HASH_ADD_INT(waits->by_tid, host_tid, unmatched_wait);
	if (HASH_WAS_ADDED(unmatched_wait))
		return 0;
	free(unmatched_wait);
	return -ENOMEM;
}

uint64_t unmatched_waits_take(struct unmatched_waits *waits, pid_t host_tid)
{
	struct unmatched_wait *unmatched_wait;

	HASH_FIND_INT(waits->by_tid, &host_tid, unmatched_wait);
	if (!unmatched_wait)
		return 0;

	uint64_t since_ns = unmatched_wait->since_ns;
	HASH_DEL(waits->by_tid, unmatched_wait);
	free(unmatched_wait);
	return since_ns;
}

void unmatched_waits_free(struct unmatched_waits *waits)
{
	while (waits->by_tid)
		unmatched_waits_take(waits, waits->by_tid->host_tid);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
