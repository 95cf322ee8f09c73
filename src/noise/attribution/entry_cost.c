/* The usual cost is the median of the recent stretches, and the bound is a multiple of it. */

#include "noise/attribution/entry_cost.h"

#define ENOUGH_SEEN 7

static void learn(struct entry_cost *cost, uint32_t stretch_ns)
{
	uint32_t sorted[ARRAY_SIZE(cost->recent_ns)];

	cost->recent_ns[cost->seen++ % ARRAY_SIZE(sorted)] = stretch_ns;
	if (cost->seen > ARRAY_SIZE(sorted) && cost->seen % 8)
		return;

	size_t count = MIN(cost->seen, ARRAY_SIZE(sorted));
	for (size_t i = 0; i < count; i++) {
		size_t at = i;

		for (; at > 0 && sorted[at - 1] > cost->recent_ns[i]; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = cost->recent_ns[i];
	}
	cost->usual_ns = count ? sorted[(count - 1) / 2] : 0;
}

uint64_t entry_cost_estimate(struct entry_cost *cost, uint64_t stretch_ns)
{
	uint64_t learnt =
		MAX(ENTRY_COST_BOUND_FACTOR * (uint64_t)cost->usual_ns, ENTRY_COST_MIN_BOUND_NS);
	uint64_t bound = cost->seen < ENOUGH_SEEN ? MAX(learnt, ENTRY_COST_FIRST_BOUND_NS) : learnt;
	uint64_t estimate_ns =
		stretch_ns <= MIN(bound, ENTRY_COST_MAX_BOUND_NS) ? stretch_ns : cost->usual_ns;

	/* Stalls are not learnt from. If one came with every tick, it would become the norm. */
	if (stretch_ns <= ENTRY_COST_MAX_BOUND_NS)
		learn(cost, (uint32_t)stretch_ns);
	return estimate_ns;
}
