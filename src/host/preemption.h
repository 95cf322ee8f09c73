/* The kernel's preemption model: whether a woken thread can interrupt another one's system call. */
#pragma once

#include "host/host.h"

#define PREEMPTION_FILE "/sys/kernel/debug/sched/preempt"

struct preemption {
	/* "none", "voluntary", "lazy", "full" or "rt"; "" if it is not known. */
	char model[16];
	bool is_dynamic; /* the boot option preempt= chooses it */
};

/* A kernel that was built for no model in particular is taken for "voluntary". */
struct preemption preemption_read(const struct host *host);
/* Whether a real-time thread can preempt kernel code that holds no spinlock. */
bool preemption_is_prompt(const char *model);
