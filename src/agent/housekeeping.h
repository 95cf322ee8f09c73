/* Keeps the agent's threads on housekeeping CPUs, away from the quiet (isolated) ones. */
#pragma once

#include "agent/layout.h"

struct housekeeping {
	struct cpuset inherited; /* the affinity that the agent was started with */
	struct cpuset current;
};

void housekeeping_init(struct housekeeping *housekeeping);
/* Chooses the CPUs for this layout, and moves every thread of the process onto them. */
void housekeeping_apply(struct housekeeping *housekeeping, const struct layout *layout);
