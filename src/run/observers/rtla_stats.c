#include "run/observers/rtla_stats.h"

#include <string.h>

#include "base/duration.h"

static struct rtla_cpu *get_cpu(struct rtla_stats *stats, int cpu)
{
	while (stats->cpu_limit <= (size_t)cpu)
		if (!ARRAY_PUSH(stats->cpus, stats->cpu_limit)) {
			stats->failed = true;
			return NULL;
		}
	return &stats->cpus[cpu];
}

static bool count_in_bucket(struct rtla_cpu *cpu, uint64_t index)
{
	size_t low = 0, high = cpu->bucket_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (cpu->buckets[middle].index < index)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == cpu->bucket_count || cpu->buckets[low].index != index) {
		if (!ARRAY_PUSH(cpu->buckets, cpu->bucket_count))
			return false;
		memmove(cpu->buckets + low + 1, cpu->buckets + low,
			(cpu->bucket_count - 1 - low) * sizeof(*cpu->buckets));
		cpu->buckets[low] = (struct rtla_bucket){ .index = index };
	}
	cpu->buckets[low].count++;
	return true;
}

void rtla_stats_add_sample(struct rtla_stats *stats, int cpu, uint64_t duration_ns)
{
	struct rtla_cpu *own = stats->entries ? get_cpu(stats, cpu) : NULL;

	if (!own)
		return;
	own->min_ns = own->count++ ? MIN(own->min_ns, duration_ns) : duration_ns;
	own->max_ns = MAX(own->max_ns, duration_ns);
	own->total_ns += duration_ns;

	uint64_t index = duration_ns / NS_PER_US / stats->bucket_us;
	if (index >= stats->entries)
		own->over++;
	else if (!count_in_bucket(own, index))
		stats->failed = true;
}

void rtla_stats_add_period(struct rtla_stats *stats, int cpu, const struct noise_period *period)
{
	struct rtla_cpu *own = get_cpu(stats, cpu);

	if (!own)
		return;
	own->periods++;
	own->worst_period_ns = MAX(own->worst_period_ns, period->noise_ns);
	own->lacks_counts |= !period->has_counts;
	own->sums.runtime_ns += period->runtime_ns;
	own->sums.noise_ns += period->noise_ns;
	own->sums.max_ns = MAX(own->sums.max_ns, period->max_ns);
	own->sums.hardware += period->hardware;
	own->sums.nmis += period->nmis;
	own->sums.irqs += period->irqs;
	own->sums.softirqs += period->softirqs;
	own->sums.threads += period->threads;
}

void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (!noise_cpu_measured(cpu) && (size_t)cpu->cpu < stats->cpu_limit) {
			free(stats->cpus[cpu->cpu].buckets);
			stats->cpus[cpu->cpu] = (struct rtla_cpu){ 0 };
		}
}

void rtla_stats_free(struct rtla_stats *stats)
{
	FOR_EACH(cpu, stats->cpus, stats->cpu_limit)
		free(cpu->buckets);
	free(stats->cpus);
	*stats = (struct rtla_stats){ 0 };
}
