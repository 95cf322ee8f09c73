/* Sums each CPU's samples and periods for the tables of rtla. */

#include "run/observers/rtla_stats.h"

/* Returns NULL if memory ran out. */
static struct rtla_cpu *get_cpu(struct rtla_stats *stats, int number)
{
	while (stats->cpu_limit <= (size_t)number)
		if (!ARRAY_PUSH(stats->cpus, stats->cpu_limit))
			return NULL;
	return &stats->cpus[number];
}

static uint64_t table_end_ns(const struct rtla_stats *stats)
{
	return stats->entries * stats->bucket_size * rtla_stats_unit_ns(stats);
}

static struct noise_bucket bucket_of(const void *context, uint64_t ns)
{
	const struct rtla_stats *stats = context;
	uint64_t width_ns = stats->bucket_size * rtla_stats_unit_ns(stats),
		 from_ns = ns - ns % width_ns;

	if (ns >= table_end_ns(stats))
		return (struct noise_bucket){ table_end_ns(stats), UINT64_MAX };
	return (struct noise_bucket){ from_ns, from_ns + width_ns };
}

int rtla_stats_add_sample(struct rtla_stats *stats, int cpu, uint64_t duration_ns)
{
	if (!stats->entries)
		return 0;

	struct rtla_cpu *totals = get_cpu(stats, cpu);
	if (!totals)
		return -ENOMEM;
	return gap_sums_add(&totals->samples, &(struct gap_sums_scale){ bucket_of, stats },
			    duration_ns);
}

int rtla_stats_choose_cpu(struct rtla_stats *stats, int cpu)
{
	struct rtla_cpu *totals = get_cpu(stats, cpu);

	if (!totals)
		return -ENOMEM;
	totals->is_chosen = true;
	return 0;
}

int rtla_stats_add_wakeup(struct rtla_stats *stats, int cpu, const uint64_t *latencies_ns)
{
	const struct gap_sums_scale scale = { bucket_of, stats };
	int rc = rtla_stats_choose_cpu(stats, cpu);

	for (int which = 0; rc == 0 && which < RTLA_LATENCIES; which++) {
		if (!latencies_ns[which])
			continue;
		stats->cpus[cpu].latest_ns[which] = latencies_ns[which];
		rc = gap_sums_add(&stats->cpus[cpu].latencies[which],
				  stats->entries ? &scale : NULL, latencies_ns[which]);
	}
	return rc;
}

int rtla_stats_add_period(struct rtla_stats *stats, int cpu, const struct noise_period *period)
{
	struct rtla_cpu *totals = get_cpu(stats, cpu);

	if (!totals)
		return -ENOMEM;
	totals->periods++;
	totals->worst_period_ns = MAX(totals->worst_period_ns, period->noise_ns);
	totals->lacks_counts |= !period->has_counts;
	totals->sums.runtime_ns += period->runtime_ns;
	totals->sums.noise_ns += period->noise_ns;
	totals->sums.max_ns = MAX(totals->sums.max_ns, period->max_ns);
	totals->sums.hardware += period->hardware;
	totals->sums.nmis += period->nmis;
	totals->sums.irqs += period->irqs;
	totals->sums.softirqs += period->softirqs;
	totals->sums.threads += period->threads;
	return 0;
}

uint64_t rtla_stats_overflow(const struct rtla_stats *stats, const struct gap_sums *samples)
{
	if (!samples->bucket_count)
		return 0;

	const struct noise_bucket *last = &samples->buckets[samples->bucket_count - 1];
	return last->from_ns == table_end_ns(stats) ? last->count : 0;
}

struct gap_sums rtla_stats_of_all(const struct rtla_stats *stats, enum rtla_latency which)
{
	struct gap_sums all = { 0 };

	FOR_EACH(cpu, stats->cpus, stats->cpu_limit) {
		const struct gap_sums *sums = &cpu->latencies[which];

		if (!sums->count)
			continue;
		all.min_ns = all.count ? MIN(all.min_ns, sums->min_ns) : sums->min_ns;
		all.max_ns = MAX(all.max_ns, sums->max_ns);
		all.count += sums->count;
		all.total_ns += sums->total_ns;
	}
	return all;
}

static void clear_cpu(struct rtla_cpu *cpu)
{
	gap_sums_free(&cpu->samples);
	FOR_EACH(sums, cpu->latencies, RTLA_LATENCIES)
		gap_sums_free(sums);
	*cpu = (struct rtla_cpu){ .is_chosen = cpu->is_chosen };
}

void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		if (noise_cpu_measured(cpu) || (size_t)cpu->cpu >= stats->cpu_limit)
			continue;
		clear_cpu(&stats->cpus[cpu->cpu]);
	}
}

void rtla_stats_free(struct rtla_stats *stats)
{
	FOR_EACH(cpu, stats->cpus, stats->cpu_limit)
		clear_cpu(cpu);
	free(stats->cpus);
	*stats = (struct rtla_stats){ 0 };
}
