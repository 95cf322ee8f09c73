/*
 * Gives steal time to the gaps that it explains. The kernel's count of it is read at ticks, so it
 * belongs to the gaps since the reading before. It goes to the longest of them first.
 */
#pragma once

#include "result/noise.h"

/* Start from `{ 0 }`. */
struct steal {
	uint64_t pending_ns; /* was read within the open gap */
	bool is_pending;
	uint64_t read_at_ns; /* of the last reading, on the clock of the gaps */
	uint64_t gaps_ns;    /* of all gaps since then */
	/* The longest gaps since the last reading, longest first. */
	struct steal_gap {
		uint64_t at_ns, duration_ns, unexplained_ns;
	} gaps[8];
	size_t gap_count;
};

/* Takes the steal time since the last reading. Within a gap, that waits for the gap's end. */
void steal_add_reading(struct steal *steal, uint64_t at_ns, uint64_t ns, bool is_in_gap,
		       struct noise_cpu *out);
/* Call it when a gap ends, before it is stored. It sets the gap's `steal_ns`, if that is known. */
void steal_add_gap(struct steal *steal, struct noise_gap *gap, struct noise_cpu *out);
