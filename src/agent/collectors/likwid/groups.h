/* The ready-made groups: metrics that users choose by topic, on each CPU that we know. */
#pragma once

#include "agent/collectors/likwid/plan.h"

#define LIKWID_GROUP_NAMES "flops, memory, energy and ipc"

/* Adds the group of that name to the bits of `*groups`. */
int likwid_group_parse(const char *name, unsigned *groups, struct error *err);
/*
 * Adds the groups' metrics for this host's CPU, in sets of their own. A metric whose name the plan
 * has already is left out. Fails if the CPU is not known.
 */
int likwid_groups_add(struct likwid_plan *plan, unsigned groups, const struct host *host,
		      struct error *err);
