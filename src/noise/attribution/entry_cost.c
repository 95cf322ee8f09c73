#include "noise/attribution/entry_cost.h"

#define ENOUGH_SEEN 7

static void learn(struct entry_cost *edge, uint32_t stretch_ns)
{
	uint32_t sorted[ARRAY_SIZE(edge->recent_ns)];

	edge->recent_ns[edge->seen++ % ARRAY_SIZE(sorted)] = stretch_ns;
	if (edge->seen > ARRAY_SIZE(sorted) && edge->seen % 8)
		return;

	size_t count = MIN(edge->seen, ARRAY_SIZE(sorted));
	for (size_t i = 0; i < count; i++) {
		size_t at = i;

		for (; at > 0 && sorted[at - 1] > edge->recent_ns[i]; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = edge->recent_ns[i];
	}
	edge->usual_ns = count ? sorted[(count - 1) / 2] : 0;
}

uint64_t entry_cost_estimate(struct entry_cost *edge, uint64_t stretch_ns)
{
	uint64_t learnt =
		MAX(ENTRY_COST_BOUND_FACTOR * (uint64_t)edge->usual_ns, ENTRY_COST_MIN_BOUND_NS);
	uint64_t bound = edge->seen < ENOUGH_SEEN ? MAX(learnt, ENTRY_COST_FIRST_BOUND_NS) : learnt;
	uint64_t claim =
		stretch_ns <= MIN(bound, ENTRY_COST_MAX_BOUND_NS) ? stretch_ns : edge->usual_ns;

	/* Stalls teach nothing, or a CPU on which every tick follows one would excuse them all. */
	if (stretch_ns <= ENTRY_COST_MAX_BOUND_NS)
		learn(edge, (uint32_t)stretch_ns);
	return claim;
}
