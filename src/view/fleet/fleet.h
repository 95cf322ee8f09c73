/* The report on many nodes, as text or as an HTML page. */
#pragma once

#include "result/fleet/change.h"
#include "view/page.h"

/* `change` is NULL, or has `fleet` as its later side. */
void fleet_write(struct page *page, const struct fleet *fleet, const struct change *change);
