#include "noise/engines/passive/unmatched_waits.h"

#include "base/hash.h"

struct stranger {
	pid_t host_tid;
	uint64_t since_ns;
	UT_hash_handle hh;
};

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it loses track of uthash's links */
bool strangers_add(struct strangers *all, pid_t host_tid, uint64_t since_ns)
{
	struct stranger *stranger = calloc(1, sizeof(*stranger));

	if (!stranger)
		return false;
	stranger->host_tid = host_tid;
	stranger->since_ns = since_ns;
	HASH_ADD_INT(all->by_tid, host_tid, stranger);
	if (HASH_WAS_ADDED(stranger))
		return true;
	free(stranger);
	return false;
}

uint64_t strangers_take(struct strangers *all, pid_t host_tid)
{
	struct stranger *stranger;

	HASH_FIND_INT(all->by_tid, &host_tid, stranger);
	if (!stranger)
		return 0;

	uint64_t since_ns = stranger->since_ns;
	HASH_DEL(all->by_tid, stranger);
	free(stranger);
	return since_ns;
}

void strangers_free(struct strangers *all)
{
	while (all->by_tid)
		strangers_take(all, all->by_tid->host_tid);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
