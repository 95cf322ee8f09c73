/* How long CPU quotas throttle the cgroups of some threads. Start with only `root` set. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct quotas {
	const char *root;
	struct quota {
		char *folder;
		uint64_t first_ns, latest_ns;
	} * groups;
	size_t count;
	unsigned lookups; /* since the last reading */
};

/*
 * Follows the cgroup of the thread `id` from now on. To bound the cost, it makes at most 64 lookups
 * between two readings, and follows at most 64 cgroups.
 */
void quotas_follow(struct quotas *quotas, pid_t id);
/* Returns the longest time for which one of the cgroups was throttled since it was added. */
uint64_t quotas_read(struct quotas *quotas);
/* The folder of that cgroup at the last reading, or NULL if none was throttled. */
const char *quotas_most_throttled(const struct quotas *quotas);
void quotas_free(struct quotas *quotas);
