/* The gap accumulator, and the parts of a CPU's result that are derived from its gaps. */

#include "noise/attribution/gap_stats.h"

#include <assert.h>
#include <string.h>

#include "base/duration.h"

#define FIRST_STEP_NS (5 * NS_PER_MS)

/*
 * Returns the index of the first bucket that ends after `ns`. This runs for every gap, and the
 * outcome of each comparison is unpredictable, so the search is written to need no branch.
 */
static size_t find_bucket(const struct gap_stats_sums *sums, uint64_t ns)
{
	const struct noise_bucket *first = sums->buckets;
	size_t count = sums->bucket_count;

	if (!count)
		return 0;
	/* Four ways at a time, as the three comparisons of a round do not wait for each other. */
	while (count >= 4) {
		size_t quarter = count / 4;
		size_t passed = (first[quarter - 1].to_ns <= ns) +
				(first[2 * quarter - 1].to_ns <= ns) +
				(first[3 * quarter - 1].to_ns <= ns);

		first += passed * quarter;
		count -= 3 * quarter;
	}

	size_t index = first - sums->buckets;
	FOR_EACH(bucket, first, count)
		index += bucket->to_ns <= ns;
	return index;
}

/* Finds or adds the bucket for a gap of that length. Returns NULL if memory ran out. */
static struct noise_bucket *get_bucket(struct gap_stats_sums *sums,
				       const struct gap_stats_scale *scale, uint64_t duration_ns)
{
	uint64_t ns = MIN(duration_ns, UINT64_MAX - 1); /* no bucket can end after UINT64_MAX */
	size_t index = find_bucket(sums, ns);

	if (index < sums->bucket_count && sums->buckets[index].from_ns <= ns)
		return &sums->buckets[index];
	if (!ARRAY_PUSH(sums->buckets, sums->bucket_count))
		return NULL;

	struct noise_bucket *bucket = &sums->buckets[index];
	memmove(bucket + 1, bucket, (sums->bucket_count - 1 - index) * sizeof(*bucket));
	*bucket = scale->bucket_of(scale->context, ns);
	assert(bucket->from_ns <= ns && ns < bucket->to_ns && !bucket->count);
	return bucket;
}

int gap_stats_sums_reserve(struct gap_stats_sums *sums, const struct gap_stats_scale *scale,
			   uint64_t duration_ns)
{
	return get_bucket(sums, scale, duration_ns) ? 0 : -ENOMEM;
}

int gap_stats_sums_add(struct gap_stats_sums *sums, const struct gap_stats_scale *scale,
		       uint64_t duration_ns)
{
	if (scale) {
		struct noise_bucket *bucket = get_bucket(sums, scale, duration_ns);

		if (!bucket)
			return -ENOMEM;
		bucket->count++;
	}
	sums->min_ns = sums->count ? MIN(sums->min_ns, duration_ns) : duration_ns;
	sums->max_ns = MAX(sums->max_ns, duration_ns);
	sums->total_ns += duration_ns;
	sums->count++;
	return 0;
}

int gap_stats_sums_merge(struct gap_stats_sums *sums, const struct gap_stats_sums *from,
			 const struct gap_stats_scale *scale)
{
	FOR_EACH(added, from->buckets, from->bucket_count) {
		struct noise_bucket *bucket = get_bucket(sums, scale, added->from_ns);

		if (!bucket)
			return -ENOMEM;
		bucket->count += added->count;
	}
	if (from->count)
		sums->min_ns = sums->count ? MIN(sums->min_ns, from->min_ns) : from->min_ns;
	sums->max_ns = MAX(sums->max_ns, from->max_ns);
	sums->total_ns += from->total_ns;
	sums->count += from->count;
	return 0;
}

uint64_t gap_stats_sums_percentile(const struct gap_stats_sums *sums, uint64_t per_mille)
{
	uint64_t rank =
		sums->count / 1000 * per_mille + (sums->count % 1000 * per_mille + 999) / 1000;
	uint64_t seen = 0;

	FOR_EACH(bucket, sums->buckets, sums->bucket_count) {
		seen += bucket->count;
		if (seen >= rank)
			return MIN(bucket->to_ns, sums->max_ns);
	}
	return 0;
}

void gap_stats_sums_free(struct gap_stats_sums *sums)
{
	free(sums->buckets);
	*sums = (struct gap_stats_sums){ 0 };
}

/*
 * A result's buckets are at most 2.5% wide, and have a bound at every 1, 2 and 5 from 100 ns up: a
 * decade, scaled to 100..999, has 50 buckets of 2, 60 of 5 and 50 of 10.
 */
static struct noise_bucket decimal_bucket_of(UNUSED const void *context, uint64_t ns)
{
	uint64_t unit_ns = 1;

	if (ns < 100)
		return (struct noise_bucket){ .to_ns = 100 };
	while (ns / unit_ns >= 1000)
		unit_ns *= 10;

	uint64_t scaled = ns / unit_ns;
	uint64_t width_ns = unit_ns * (scaled < 200 ? 2 : scaled < 500 ? 5 : 10);
	uint64_t from_ns = ns - ns % width_ns;
	return (struct noise_bucket){ from_ns, from_ns + MIN(width_ns, UINT64_MAX - from_ns) };
}

const struct gap_stats_scale gap_stats_decimal_scale = { decimal_bucket_of };

void gap_stats_init(struct gap_stats *stats, struct noise_cpu *out)
{
	stats->out = out;
	out->step_ns = FIRST_STEP_NS;
}

/* The result is read while the run goes on, so it is the home of the sums. */
static struct gap_stats_sums sums_of(const struct noise_cpu *cpu)
{
	return (struct gap_stats_sums){ cpu->count,  cpu->noise_ns,  cpu->min_ns,
					cpu->max_ns, cpu->histogram, cpu->histogram_count };
}

static int add_to_sums(struct noise_cpu *cpu, uint64_t duration_ns)
{
	struct gap_stats_sums sums = sums_of(cpu);
	int rc = gap_stats_sums_add(&sums, &gap_stats_decimal_scale, duration_ns);

	cpu->count = sums.count;
	cpu->noise_ns = sums.total_ns;
	cpu->min_ns = sums.min_ns;
	cpu->max_ns = sums.max_ns;
	cpu->histogram = sums.buckets;
	cpu->histogram_count = sums.bucket_count;
	return rc;
}

static struct noise_step merge_steps(const struct noise_step *early, const struct noise_step *late)
{
	struct noise_step merged = late->max_ns > early->max_ns ? *late : *early;

	merged.runtime_ns = early->runtime_ns + late->runtime_ns;
	merged.noise_ns = early->noise_ns + late->noise_ns;
	return merged;
}

/* Doubles the length of a step until the timeline reaches `end_ns`. */
static void extend_timeline(struct gap_stats *stats, uint64_t end_ns)
{
	struct noise_step *steps = stats->steps;

	while (end_ns / GAP_STATS_STEPS >= stats->out->step_ns) {
		for (size_t i = 0; i < GAP_STATS_STEPS / 2; i++)
			steps[i] = merge_steps(&steps[2 * i], &steps[2 * i + 1]);
		memset(steps + GAP_STATS_STEPS / 2, 0, sizeof(stats->steps) / 2);
		stats->out->step_ns *= 2;
	}
}

/* Divides a stretch of noise or of runtime among the steps that it overlaps. */
static void add_to_timeline(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns,
			    bool is_noise)
{
	extend_timeline(stats, at_ns + duration_ns);

	uint64_t step_ns = stats->out->step_ns;
	while (duration_ns) {
		struct noise_step *step = &stats->steps[at_ns / step_ns];
		uint64_t part_ns = MIN(duration_ns, step_ns - at_ns % step_ns);

		if (is_noise)
			step->noise_ns += part_ns;
		else
			step->runtime_ns += part_ns;
		at_ns += part_ns;
		duration_ns -= part_ns;
	}
}

void gap_stats_add_runtime(struct gap_stats *stats, uint64_t at_ns, uint64_t duration_ns)
{
	stats->out->runtime_ns += duration_ns;
	add_to_timeline(stats, at_ns, duration_ns, false);
}

/*
 * A result keeps only shortened chains. The leader is taken from the shortened chain too, so that
 * the timeline, the worst gaps and a recorded file name the same cause for the same gap.
 */
static int keep_if_longest_of_step(struct gap_stats *stats, const struct noise_gap *gap)
{
	struct noise_step *step = &stats->steps[gap->at_ns / stats->out->step_ns];
	struct noise_gap shortened = { 0 };

	if (gap->duration_ns <= step->max_ns)
		return 0;
	if (gap->chain_count > NOISE_CHAIN_LIMIT && noise_gap_duplicate(&shortened, gap) < 0)
		return -ENOMEM;

	const struct noise_link *leader = noise_gap_leader(shortened.chain ? &shortened : gap);
	step->max_ns = gap->duration_ns;
	step->leader = leader ? leader->id : (struct cause_id){ 0 };
	free(shortened.chain);
	return 0;
}

static int keep_if_worst(struct noise_cpu *cpu, const struct noise_gap *gap)
{
	bool is_full = cpu->worst_count == NOISE_WORST_LIMIT;
	struct noise_gap copy;

	if (is_full && gap->duration_ns <= cpu->worst[NOISE_WORST_LIMIT - 1].duration_ns)
		return 0;
	if (noise_gap_duplicate(&copy, gap) < 0)
		return -ENOMEM;
	if (!is_full && !ARRAY_PUSH(cpu->worst, cpu->worst_count)) {
		free(copy.chain);
		return -ENOMEM;
	}

	size_t index = cpu->worst_count - 1;
	free(cpu->worst[index].chain);
	for (; index > 0 && cpu->worst[index - 1].duration_ns < gap->duration_ns; index--)
		cpu->worst[index] = cpu->worst[index - 1];
	cpu->worst[index] = copy;
	return 0;
}

/*
 * Unexplained time beside an interrupt has that interrupt's rhythm, and in passive mode it has the
 * rhythm of the workload's wake-ups. Neither is a train of its own.
 */
static int keep_if_unexplained(struct gap_stats *stats, const struct noise_gap *gap)
{
	if (gap->chain_count != 1 || gap->chain[0].id.kind != CAUSE_UNEXPLAINED)
		return 0;
	if (!stats->trains) {
		if (noise_cpu_is_passive(stats->out))
			return 0;
		stats->trains = calloc(1, sizeof(*stats->trains));
		if (!stats->trains)
			return -ENOMEM;
	}
	trains_add_gap(stats->trains, gap->at_ns, gap->duration_ns);
	return 0;
}

static void keep_first_error(struct gap_stats *stats, int rc)
{
	if (!stats->error)
		stats->error = rc;
}

void gap_stats_add_gap(struct gap_stats *stats, const struct noise_gap *gap)
{
	keep_first_error(stats, add_to_sums(stats->out, gap->duration_ns));
	add_to_timeline(stats, gap->at_ns, gap->duration_ns, true);
	keep_first_error(stats, keep_if_longest_of_step(stats, gap));
	keep_first_error(stats, keep_if_worst(stats->out, gap));
	keep_first_error(stats, keep_if_unexplained(stats, gap));
	rhythm_add_gap(&stats->rhythm, gap);
}

int gap_stats_finish(struct gap_stats *stats, uint64_t duration_ns)
{
	struct noise_cpu *out = stats->out;
	struct gap_stats_sums sums = sums_of(out);

	if (stats->error)
		return stats->error;
	out->p50_ns = gap_stats_sums_percentile(&sums, 500);
	out->p99_ns = gap_stats_sums_percentile(&sums, 990);
	out->p999_ns = gap_stats_sums_percentile(&sums, 999);
	rhythm_set_periods(&stats->rhythm, &out->causes);
	if (stats->trains && trains_finish(stats->trains, out) < 0)
		return -ENOMEM;

	extend_timeline(stats, duration_ns);
	for (size_t i = 0; i * out->step_ns < duration_ns; i++) {
		struct noise_step *step = ARRAY_PUSH(out->timeline, out->timeline_count);

		if (!step)
			return -ENOMEM;
		*step = stats->steps[i];
	}
	return 0;
}

void gap_stats_free(struct gap_stats *stats)
{
	free(MOVE(stats->trains));
}
