/* Finds the nodes that stand out among their peers, and the causes that explain it. */
#pragma once

#include "result/fleet/fleet.h"

/* Judges the nodes of one group, which have their `values`. Returns 0 or -ENOMEM. */
int outliers_find(struct words *words, struct fleet_group *group, struct fleet_node *nodes);
