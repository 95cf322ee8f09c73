/* The settings of the profiles that a running tuned has applied. */
#pragma once

#include "host/tasks.h"

struct tuned_setting {
	char plugin[32]; /* the type of its section, like "sysctl" */
	char key[256];
};

struct tuned {
	char profile[256]; /* "" if tuned is not running, or has no profile */
	struct tuned_setting *settings;
	size_t count;
};

#define AUTO_TUNED __attribute__((cleanup(tuned_free)))
/*
 * Follows includes, except those whose names tuned computes. `out` starts zeroed. Only a lack of
 * memory fails.
 */
int tuned_read(const struct task_view *tasks, struct tuned *out);
void tuned_free(struct tuned *tuned);
