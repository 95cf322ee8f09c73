/* Shares each reading of steal time among the gaps that came before it. */

#include "noise/attribution/steal.h"

static void remember(struct steal *steal, struct steal_gap added)
{
	size_t index = steal->gap_count;

	steal->gaps_ns += added.duration_ns;
	if (index < ARRAY_SIZE(steal->gaps))
		steal->gap_count++;
	else if (steal->gaps[--index].duration_ns >= added.duration_ns)
		return;
	for (; index > 0 && steal->gaps[index - 1].duration_ns < added.duration_ns; index--)
		steal->gaps[index] = steal->gaps[index - 1];
	steal->gaps[index] = added;
}

static void add_to_gap(uint64_t at_ns, uint64_t ns, struct noise_gap *ending, struct noise_cpu *out)
{
	if (ending && ending->at_ns == at_ns)
		ending->steal_ns += ns;
	FOR_EACH(worst, out->worst, out->worst_count)
		if (worst->at_ns == at_ns)
			worst->steal_ns += ns;
}

/*
 * A hypervisor can also take the CPU from a thread or a handler, whose time then includes it. So
 * only what the explained part of a gap cannot hold is taken to lie in the unexplained part. Beyond
 * that, a gap is given only what all the other gaps together cannot hold.
 */
static void share_out(struct steal *steal, struct noise_gap *ending, struct noise_cpu *out)
{
	uint64_t left_ns = steal->pending_ns;

	FOR_EACH(gap, steal->gaps, steal->gap_count) {
		uint64_t taken_ns = MIN(left_ns, gap->duration_ns);
		uint64_t unexplained_ns =
			taken_ns - MIN(taken_ns, gap->duration_ns - gap->unexplained_ns);
		uint64_t others_ns = steal->gaps_ns - gap->duration_ns;
		uint64_t sure_ns = steal->pending_ns - MIN(steal->pending_ns, others_ns);

		left_ns -= taken_ns;
		out->unexplained_steal_ns += unexplained_ns;
		add_to_gap(gap->at_ns, MAX(unexplained_ns, MIN(sure_ns, taken_ns)), ending, out);
	}
	steal->pending_ns = steal->gaps_ns = steal->gap_count = 0;
	steal->is_pending = false;
}

void steal_add_reading(struct steal *steal, uint64_t at_ns, uint64_t ns, bool is_in_gap,
		       struct noise_cpu *out)
{
	steal->pending_ns += ns;
	steal->read_at_ns = at_ns;
	steal->is_pending = true;
	if (!is_in_gap)
		share_out(steal, NULL, out);
}

void steal_add_gap(struct steal *steal, struct noise_gap *gap, struct noise_cpu *out)
{
	uint64_t end_ns = gap->at_ns + gap->duration_ns, unexplained_ns = 0;

	FOR_EACH(link, gap->chain, gap->chain_count)
		if (link->id.kind == CAUSE_UNEXPLAINED)
			unexplained_ns += link->duration_ns;
	if (!steal->is_pending) {
		remember(steal, (struct steal_gap){ gap->at_ns, gap->duration_ns, unexplained_ns });
		return;
	}

	/* What follows the reading, such as a thread that the tick let run, is the next one's. */
	uint64_t after_ns = MIN(end_ns - MIN(end_ns, steal->read_at_ns), gap->duration_ns);
	uint64_t before_ns = gap->duration_ns - after_ns;
	uint64_t explained_ns = gap->duration_ns - unexplained_ns;
	uint64_t explained_before_ns = explained_ns - MIN(explained_ns, after_ns);

	remember(steal,
		 (struct steal_gap){ gap->at_ns, before_ns, before_ns - explained_before_ns });
	share_out(steal, gap, out);
	remember(steal, (struct steal_gap){ gap->at_ns, after_ns });
}
