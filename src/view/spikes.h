/* A night's recording as one table: each spike, and then the counts by cause. */
#pragma once

#include "result/spikes.h"
#include "view/page.h"

/* As text, or as a whole HTML page if the page is one. */
void spikes_write(struct page *page, const struct spikes *spikes);
