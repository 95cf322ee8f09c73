/* Who has used a CPU over about the last second, in fixed memory. Start from `{ 0 }`. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct usage {
	struct user_time {
		pid_t host_tid;
		uint64_t ns;
	} users[16];
	uint64_t faded_ns;
};

void usage_add(struct usage *usage, pid_t host_tid, uint64_t ns, uint64_t now_ns);
uint64_t usage_of(const struct usage *usage, pid_t host_tid);
