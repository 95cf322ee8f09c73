/* The sums and percentiles of each part, over many wake-ups. They do not grow with their number. */
#pragma once

#include "noise/attribution/gap_sums.h"

/* Start from `{ 0 }`. */
struct wakeup_stats {
	struct gap_sums parts[LATENCY_PARTS];
};

/* Also counts in `out`, all but the missed periods. Returns 0 or -ENOMEM. */
int wakeup_stats_add(struct wakeup_stats *stats, const struct noise_gap *wakeup,
		     struct noise_latency *out);
/* Writes the parts of `out`. Returns 0 or -ENOMEM. */
int wakeup_stats_finish(const struct wakeup_stats *stats, struct noise_latency *out);
void wakeup_stats_free(struct wakeup_stats *stats);
