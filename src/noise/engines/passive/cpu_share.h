/* The threads that have used a CPU most in about the last second. Start from `{ 0 }`. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct cpu_share {
	struct cpu_share_entry {
		pid_t host_tid;
		uint64_t ns;
	} threads[16];
	uint64_t faded_ns;
};

/* Credits a thread with `ns` of CPU time. A new thread replaces the one with the least. */
void cpu_share_add(struct cpu_share *share, pid_t host_tid, uint64_t ns, uint64_t now_ns);
uint64_t cpu_share_of(const struct cpu_share *share, pid_t host_tid);
