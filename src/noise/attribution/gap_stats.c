#include "noise/attribution/gap_stats.h"

#include <string.h>

#include "base/duration.h"

/* A decade, scaled to 100..999, has 50 buckets of 2, 60 of 5 and 50 of 10. */
static size_t bucket_of(uint64_t ns)
{
	size_t index = 1;

	if (ns < 100)
		return 0;
	for (; ns >= 1000; ns /= 10)
		index += GAP_STATS_BUCKETS_PER_DECADE;
	index += ns < 200 ? (ns - 100) / 2 : ns < 500 ? 50 + (ns - 200) / 5 : 110 + (ns - 500) / 10;
	return MIN(index, GAP_STATS_BUCKETS - 1);
}

static uint64_t bucket_start(size_t index)
{
	if (index-- == 0)
		return 0;

	size_t place = index % GAP_STATS_BUCKETS_PER_DECADE;
	uint64_t ns = place < 50    ? 100 + place * 2
		      : place < 110 ? 200 + (place - 50) * 5
				    : 500 + (place - 110) * 10;
	for (size_t decade = index / GAP_STATS_BUCKETS_PER_DECADE; decade; decade--)
		ns *= 10;
	return ns;
}

void gap_stats_init(struct gap_stats *stats, struct noise_cpu *out)
{
	stats->out = out;
	out->step_ns = 5 * NS_PER_MS;
}

/* Doubles the step until the timeline reaches `end_ns`. */
static void reach(struct gap_stats *stats, uint64_t end_ns)
{
	for (; end_ns / GAP_STATS_STEPS >= stats->out->step_ns; stats->out->step_ns *= 2) {
		for (size_t i = 0; i < GAP_STATS_STEPS / 2; i++) {
			struct noise_step a = stats->steps[2 * i], b = stats->steps[2 * i + 1];

			stats->steps[i] = (struct noise_step){ a.runtime_ns + b.runtime_ns,
							       a.noise_ns + b.noise_ns,
							       MAX(a.max_ns, b.max_ns) };
		}
		memset(stats->steps + GAP_STATS_STEPS / 2, 0, sizeof(stats->steps) / 2);
	}
}

static void spread(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns, bool is_noise)
{
	reach(stats, at_ns + duration_ns);
	for (uint64_t step_ns = stats->out->step_ns; duration_ns;) {
		struct noise_step *step = &stats->steps[at_ns / step_ns];
		uint64_t part = MIN(duration_ns, step_ns - at_ns % step_ns);

		*(is_noise ? &step->noise_ns : &step->runtime_ns) += part;
		at_ns += part;
		duration_ns -= part;
	}
}

void gap_stats_add_runtime(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns)
{
	stats->out->runtime_ns += duration_ns;
	spread(stats, at_ns, duration_ns, false);
}

static void keep_if_worst(struct gap_stats *stats, const struct noise_gap *gap)
{
	struct noise_cpu *out = stats->out;
	bool full = out->worst_count == NOISE_WORST_LIMIT;

	if (full && gap->duration_ns <= out->worst[NOISE_WORST_LIMIT - 1].duration_ns)
		return;

	struct noise_gap copy;
	if (!noise_gap_copy(&copy, gap) || (!full && !ARRAY_PUSH(out->worst, out->worst_count))) {
		free(copy.chain);
		stats->failed = true;
		return;
	}

	size_t at = out->worst_count - 1;
	free(out->worst[at].chain);
	for (; at > 0 && out->worst[at - 1].duration_ns < gap->duration_ns; at--)
		out->worst[at] = out->worst[at - 1];
	out->worst[at] = copy;
}

void gap_stats_add_gap(struct gap_stats *stats, const struct noise_gap *gap)
{
	struct noise_cpu *out = stats->out;

	out->min_ns = out->count++ ? MIN(out->min_ns, gap->duration_ns) : gap->duration_ns;
	out->max_ns = MAX(out->max_ns, gap->duration_ns);
	out->noise_ns += gap->duration_ns;
	stats->buckets[bucket_of(gap->duration_ns)]++;
	spread(stats, gap->at_ns, gap->duration_ns, true);

	struct noise_step *step = &stats->steps[gap->at_ns / out->step_ns];
	step->max_ns = MAX(step->max_ns, gap->duration_ns);
	keep_if_worst(stats, gap);
}

/* The top of the bucket that holds the gap of that rank: never below the true value. */
static uint64_t percentile(const struct noise_cpu *cpu, uint64_t per_mille)
{
	uint64_t rank =
		cpu->count / 1000 * per_mille + (cpu->count % 1000 * per_mille + 999) / 1000;
	uint64_t seen = 0;

	FOR_EACH(bucket, cpu->histogram, cpu->histogram_count) {
		seen += bucket->count;
		if (seen >= rank)
			return MIN(bucket->to_ns, cpu->max_ns);
	}
	return 0;
}

int gap_stats_finish(struct gap_stats *stats, uint64_t duration_ns)
{
	struct noise_cpu *out = stats->out;

	for (size_t i = 0; i < GAP_STATS_BUCKETS; i++) {
		if (!stats->buckets[i])
			continue;

		struct noise_bucket *bucket = ARRAY_PUSH(out->histogram, out->histogram_count);
		if (!bucket)
			return -ENOMEM;
		*bucket = (struct noise_bucket){ bucket_start(i), bucket_start(i + 1),
						 stats->buckets[i] };
	}
	out->p50_ns = percentile(out, 500);
	out->p99_ns = percentile(out, 990);
	out->p999_ns = percentile(out, 999);

	reach(stats, duration_ns);
	for (size_t i = 0; i * out->step_ns < duration_ns; i++) {
		struct noise_step *step = ARRAY_PUSH(out->timeline, out->timeline_count);

		if (!step)
			return -ENOMEM;
		*step = stats->steps[i];
	}
	return stats->failed ? -ENOMEM : 0;
}
