/* Reduces results to the sums of their nodes, so that none has to be kept. */
#pragma once

#include "result/fleet/fleet.h"

/* Returns 0 or -ENOMEM. A result in which no CPU was measured goes to the fleet's `unread`. */
int gather_result(struct fleet *fleet, const char *file, const struct result *result);
