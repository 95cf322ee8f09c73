/* Keeps the last two listings of a cgroup, and decides when the next is due. */

#include "noise/engines/passive/membership.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "host/cgroup.h"
#include "trace/clock.h"

#define SHORTEST_INTERVAL_NS (50 * NS_PER_MS)
/* This bounds the memory of the events that are held back. */
#define LONGEST_INTERVAL_NS (250 * NS_PER_MS)
/* Between those two, listing takes one part in so many of the reader's time. */
#define INTERVAL_FACTOR 50

/* The kernel numbers the top of a hierarchy 1. In a cgroup namespace, less than that is mounted. */
static bool is_whole_path(const char *root, const char *folder, const char *path)
{
	size_t length = strlen(folder) - (str_equal(path, "/") ? 0 : strlen(path));
	AUTO_CLOSE int fd = kfile_open(root, O_PATH, "%.*s/", (int)length, folder);
	struct stat top;

	return fd >= 0 && fstat(fd, &top) == 0 && top.st_ino == 1;
}

void membership_init(struct membership *membership, const char *root, const char *folder)
{
	const char *path = cgroup_path_of_folder(root, folder);

	*membership = (struct membership){ root, folder, path, is_whole_path(root, folder, path) };
}

int membership_update(struct membership *membership)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK), used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct cgroup_threads threads;
	int rc = cgroup_threads_read(membership->root, membership->folder, &threads);

	if (rc < 0)
		return rc;
	cgroup_threads_free(&membership->earlier);
	membership->earlier = membership->latest;
	membership->latest = threads;
	membership->listed_ns = now_ns;

	uint64_t interval_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns) * INTERVAL_FACTOR;
	membership->due_ns =
		now_ns + MIN(MAX(interval_ns, SHORTEST_INTERVAL_NS), LONGEST_INTERVAL_NS);
	return 0;
}

static bool was_announced(const struct membership *membership, uint64_t cgroup_id)
{
	FOR_EACH(id, membership->announced, MIN(membership->announced_count, MEMBERSHIP_ANNOUNCED))
		if (*id == cgroup_id)
			return true;
	return false;
}

void membership_announce(struct membership *membership, uint64_t cgroup_id, const char *path)
{
	const char *rest =
		str_equal(membership->path, "/") ? path : str_after(path, membership->path);

	if (membership->has_whole_path && rest && (!*rest || *rest == '/') &&
	    !was_announced(membership, cgroup_id))
		membership->announced[membership->announced_count++ % MEMBERSHIP_ANNOUNCED] =
			cgroup_id;
}

const char *membership_folder_of(const struct membership *membership, pid_t tid)
{
	return cgroup_threads_folder_of(&membership->latest, tid)
		       ?: cgroup_threads_folder_of(&membership->earlier, tid);
}

bool membership_has(const struct membership *membership, const struct trace_task *task)
{
	return membership_folder_of(membership, task->ids.tid) ||
	       cgroup_threads_has_group(&membership->latest, task->cgroup_id) ||
	       cgroup_threads_has_group(&membership->earlier, task->cgroup_id) ||
	       was_announced(membership, task->cgroup_id);
}

bool membership_is_empty(const struct membership *membership)
{
	return !membership->latest.count && !membership->earlier.count;
}

void membership_free(struct membership *membership)
{
	cgroup_threads_free(&membership->latest);
	cgroup_threads_free(&membership->earlier);
}
