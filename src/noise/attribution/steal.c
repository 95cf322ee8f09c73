/* Shares each reading of steal time among the gaps that came before it. */

#include "noise/attribution/steal.h"

static void remember_gap(struct steal *steal, const struct noise_gap *gap)
{
	struct steal_gap added = { gap->at_ns, gap->duration_ns };
	size_t index = steal->gap_count;

	if (index < ARRAY_SIZE(steal->gaps))
		steal->gap_count++;
	else if (steal->gaps[--index].duration_ns >= gap->duration_ns)
		return;
	FOR_EACH(link, gap->chain, gap->chain_count)
		if (link->id.kind == CAUSE_UNEXPLAINED)
			added.unexplained_ns += link->duration_ns;
	for (; index > 0 && steal->gaps[index - 1].duration_ns < gap->duration_ns; index--)
		steal->gaps[index] = steal->gaps[index - 1];
	steal->gaps[index] = added;
}

/*
 * A hypervisor can also take the CPU from a thread or a handler, whose time then includes it. So
 * only what the explained part of a gap cannot hold is sure to lie in the unexplained part.
 */
static void share_out(struct steal *steal, struct noise_gap *ending, struct noise_cpu *out)
{
	FOR_EACH(gap, steal->gaps, steal->gap_count) {
		uint64_t taken_ns = MIN(steal->pending_ns, gap->duration_ns);
		uint64_t sure_ns = taken_ns - MIN(taken_ns, gap->duration_ns - gap->unexplained_ns);

		steal->pending_ns -= taken_ns;
		if (!sure_ns)
			continue;
		out->unexplained_steal_ns += sure_ns;
		if (ending && ending->at_ns == gap->at_ns)
			ending->steal_ns = sure_ns;
		FOR_EACH(worst, out->worst, out->worst_count)
			if (worst->at_ns == gap->at_ns)
				worst->steal_ns = sure_ns;
	}
	steal->pending_ns = steal->gap_count = 0;
	steal->is_pending = false;
}

void steal_add_reading(struct steal *steal, uint64_t ns, bool is_in_gap, struct noise_cpu *out)
{
	steal->pending_ns += ns;
	steal->is_pending = true;
	if (!is_in_gap)
		share_out(steal, NULL, out);
}

void steal_add_gap(struct steal *steal, struct noise_gap *gap, struct noise_cpu *out)
{
	remember_gap(steal, gap);
	if (steal->is_pending)
		share_out(steal, gap, out);
}
