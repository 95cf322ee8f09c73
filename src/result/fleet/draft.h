/* A draft is a copy of a node whose arrays can grow. The node's own are packed with the words. */
#pragma once

#include "result/fleet/fleet.h"

/* Both return 0 or -ENOMEM. The draft must be freed in any case. */
int draft_copy(struct fleet_node *draft, const struct fleet_node *node);
int draft_store(struct words *words, const struct fleet_node *draft, struct fleet_node *node);
void draft_free(struct fleet_node *draft);
