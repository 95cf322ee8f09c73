/* Each part has a histogram of its own. */

#include "noise/attribution/wakeup_stats.h"

int wakeup_stats_add(struct wakeup_stats *stats, const struct noise_gap *wakeup,
		     struct noise_latency *out)
{
	const struct latency_split *split = &wakeup->wakeup;

	for (int part = 0; part < LATENCY_PARTS; part++)
		if (gap_sums_add(&stats->parts[part], &gap_sums_decimal_scale,
				 split->part_ns[part]) < 0)
			return -ENOMEM;
	out->overruns += split->is_overrun;
	out->split += !split->part_ns[LATENCY_UNKNOWN];
	return 0;
}

/* The first bucket ends at 100 ns, and holds the many wake-ups that did not have the part. */
static uint64_t percentile_ns(const struct gap_sums *sums, uint64_t per_mille)
{
	uint64_t ns = gap_sums_percentile(sums, per_mille);

	return ns <= GAP_SUMS_FIRST_BOUND_NS ? 0 : ns;
}

int wakeup_stats_finish(const struct wakeup_stats *stats, struct noise_latency *out)
{
	for (int part = 0; stats->parts->count && part < LATENCY_PARTS; part++) {
		const struct gap_sums *sums = &stats->parts[part];
		struct latency_part_sums *row = ARRAY_PUSH(out->parts, out->part_count);

		if (!row)
			return -ENOMEM;
		*row = (struct latency_part_sums){ part,
						   .total_ns = sums->total_ns,
						   .p50_ns = percentile_ns(sums, 500),
						   .p99_ns = percentile_ns(sums, 990),
						   .p999_ns = percentile_ns(sums, 999),
						   .max_ns = sums->max_ns };
	}
	return 0;
}

void wakeup_stats_free(struct wakeup_stats *stats)
{
	FOR_EACH(sums, stats->parts, LATENCY_PARTS)
		gap_sums_free(sums);
}
