/* The parts of a CPU's result that are derived from its gaps. */

#include "noise/attribution/gap_stats.h"

#include <string.h>

#include "base/duration.h"

#define FIRST_STEP_NS (5 * NS_PER_MS)

void gap_stats_init(struct gap_stats *stats, struct noise_cpu *out)
{
	stats->out = out;
	out->step_ns = FIRST_STEP_NS;
}

/* The result is read while the run goes on, so it is the home of the sums. */
static struct gap_sums sums_of(const struct noise_cpu *cpu)
{
	return (struct gap_sums){ cpu->count,  cpu->noise_ns,  cpu->min_ns,
				  cpu->max_ns, cpu->histogram, cpu->histogram_count };
}

static int add_to_sums(struct noise_cpu *cpu, uint64_t duration_ns)
{
	struct gap_sums sums = sums_of(cpu);
	int rc = gap_sums_add(&sums, &gap_sums_decimal_scale, duration_ns);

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
	keep_first_error(
		stats, noise_gaps_keep_if_worst(&stats->out->worst, &stats->out->worst_count, gap));
	keep_first_error(stats, keep_if_unexplained(stats, gap));
	/* The probe's wake-ups have its own rhythm, whatever their causes. */
	if (!latency_split_is_set(&gap->wakeup)) {
		rhythm_add_gap(&stats->rhythm, gap);
		return;
	}

	struct noise_latency *latency = &stats->out->latency;
	latency->missed += gap->duration_ns / (latency->period_ns ?: UINT64_MAX);
	keep_first_error(stats, wakeup_stats_add(&stats->wakeups, gap, latency));
}

int gap_stats_finish(struct gap_stats *stats, uint64_t duration_ns)
{
	struct noise_cpu *out = stats->out;
	struct gap_sums sums = sums_of(out);

	if (stats->error)
		return stats->error;
	out->p50_ns = gap_sums_percentile(&sums, 500);
	out->p99_ns = gap_sums_percentile(&sums, 990);
	out->p999_ns = gap_sums_percentile(&sums, 999);
	if (wakeup_stats_finish(&stats->wakeups, &out->latency) < 0)
		return -ENOMEM;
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
	wakeup_stats_free(&stats->wakeups);
}
