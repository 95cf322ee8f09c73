/* How each CPU has spent its time since boot, from /proc/stat. It moves in steps of 10 ms. */
#pragma once

#include "base/util.h"

struct cputime {
	int cpu;
	uint64_t busy_ns, idle_ns, steal_ns;
	uint64_t threads_ns; /* the busy time that is not accounted to interrupts */
};

struct cputimes {
	struct cputime *cpus; /* by ascending CPU */
	size_t count;
};

#define AUTO_CPUTIMES __attribute__((cleanup(cputimes_free)))
/* Replaces `out`, which is zeroed or holds an earlier reading. On failure it is left empty. */
int cputimes_read(const char *root, struct cputimes *out);
void cputimes_free(struct cputimes *times);
/* NULL if the CPU was offline. */
const struct cputime *cputimes_find(const struct cputimes *times, int cpu);
/*
 * The steal time between two readings that are `span_ns` apart. False, with 0, if it has run
 * backwards or jumped, as it does on some hypervisors after a migration.
 */
bool cputime_steal_between(const struct cputime *before, const struct cputime *after,
			   uint64_t span_ns, uint64_t *steal_ns);
