/*
 * Searches a list of gaps for a train: gaps that start at the same phase of a fixed period, among
 * others that start at random.
 */
#pragma once

#include "base/duration.h"
#include "result/noise.h"

#define TRAIN_SEARCH_GAP_LIMIT 1024
/* The gaps of a train start within this much of each other's phase. */
#define TRAIN_SEARCH_WIDTH_NS (100 * NS_PER_US)

struct train_search_gap {
	uint64_t at_ns, duration_ns;
};

struct train_search_find {
	struct noise_train train;
	uint64_t first_ns, last_ns; /* the starts of its first and last gap */
};

/*
 * Finds one train and removes its gaps from the list, which must be in time order and within
 * TRAIN_SEARCH_GAP_LIMIT. Returns false if no train stands out from chance.
 */
bool train_search_take(struct train_search_gap *gaps, size_t *count, struct train_search_find *out);
