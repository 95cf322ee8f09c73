/*
 * What changed between two sets of results. Only the nodes that both have, with the same CPU model
 * and method, are compared. A change points into both fleets, which share their words.
 */
#pragma once

#include "result/fleet/fleet.h"

/* The shares are of the time of all compared nodes. */
struct change_cause {
	const struct words_entry *cause;
	double before, after;
};

struct change {
	const struct fleet_node **nodes; /* of the later fleet; the largest change of share first */
	size_t count;
	double median_before, median_after; /* of the nodes' shares of lost time */
	struct change_cause *causes;	    /* the largest change first */
	size_t cause_count;
	struct fleet_remark only_before, only_after, new_outliers, former_outliers;
	struct fleet_remark *gained, *lost; /* traits; the most frequent first */
	size_t gained_count, lost_count;
};

#define AUTO_CHANGE __attribute__((cleanup(change_free)))
/* Also sets `earlier` in the nodes of `after`. Fails if the fleets have no node in common. */
int change_between(const struct fleet *before, struct fleet *after, struct change *out,
		   struct error *err);
void change_free(struct change *change);
