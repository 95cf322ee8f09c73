/* Sums each CPU's samples and periods for osnoise hist and osnoise top. */

#include "run/observers/rtla_stats.h"

#include "base/duration.h"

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
	return stats->entries * stats->bucket_us * NS_PER_US;
}

static struct noise_bucket bucket_of(const void *context, uint64_t ns)
{
	const struct rtla_stats *stats = context;
	uint64_t width_ns = stats->bucket_us * NS_PER_US, from_ns = ns - ns % width_ns;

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

uint64_t rtla_stats_overflow(const struct rtla_stats *stats, const struct rtla_cpu *cpu)
{
	if (!cpu->samples.bucket_count)
		return 0;

	const struct noise_bucket *last = &cpu->samples.buckets[cpu->samples.bucket_count - 1];
	return last->from_ns == table_end_ns(stats) ? last->count : 0;
}

void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		if (noise_cpu_measured(cpu) || (size_t)cpu->cpu >= stats->cpu_limit)
			continue;
		gap_sums_free(&stats->cpus[cpu->cpu].samples);
		stats->cpus[cpu->cpu] = (struct rtla_cpu){ 0 };
	}
}

void rtla_stats_free(struct rtla_stats *stats)
{
	FOR_EACH(cpu, stats->cpus, stats->cpu_limit)
		gap_sums_free(&cpu->samples);
	free(stats->cpus);
	*stats = (struct rtla_stats){ 0 };
}
