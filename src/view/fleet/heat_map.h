/* The heat map of a fleet's page: a row for each node, which links to it, and a column for each
 * CPU. */
#pragma once

#include "result/fleet/fleet.h"
#include "view/page.h"

/* The id of a node's place on the page. */
struct page_label heat_map_anchor(const struct fleet *fleet, const struct fleet_node *node);
/* Draws one map for each group of peers. */
void heat_map_write(struct page *page, const struct fleet *fleet);
