/*
 * Sums the regular trains in a CPU's unexplained gaps over a run of any length. The gaps are
 * searched in batches. The longest of those that belong to no train go on to a batch of the next
 * level, which spans more time, so that rare long gaps are not drowned by frequent short ones.
 */
#pragma once

#include "noise/attribution/train_search.h"

#define TRAINS_LEVELS 4
#define TRAINS_LIMIT 16

/* Start from `{ 0 }`. */
struct trains {
	struct train_search_find found[TRAINS_LIMIT];
	size_t found_count;
	struct trains_batch {
		size_t count;
		struct train_search_gap gaps[TRAIN_SEARCH_GAP_LIMIT];
	} levels[TRAINS_LEVELS];
};

/* Gaps must come in time order. */
void trains_add_gap(struct trains *trains, uint64_t at_ns, uint64_t duration_ns);
/* Searches the last batches, and adds the trains to the CPU's result. Returns 0 or -ENOMEM. */
int trains_finish(struct trains *trains, struct noise_cpu *out);
