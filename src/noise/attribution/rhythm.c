/* Keeps running statistics of the intervals between each cause's bursts, at several scales. */

#include "noise/attribution/rhythm.h"

#include <math.h>

#include "base/duration.h"
#include "base/hash.h"

#define SHORTEST_PAUSE_NS (20 * NS_PER_US)
#define SCALE_FACTOR 4

/* An interval is regular if it differs from the one before by at most this part. */
#define REGULAR_WITHIN 0.1
#define LEAST_REGULAR_SHARE 0.75
#define LEAST_REGULAR_COUNT 3

/* A few intervals may agree by chance, so they must agree more closely than many. */
#define SPREAD_PER_SQUARED_COUNT 0.0004
#define LARGEST_SPREAD 0.05

/* The cycles between two punctual bursts are counted only if their number is certain. */
#define MOST_COUNTED_CYCLES 16
#define SAME_PHASE_WITHIN 0.3

/* A series speaks for a cause only if their times differ by at most this part. */
#define SAME_TIME_WITHIN 0.1

static uint64_t key_of_name(const struct cause_id *id)
{
	uint64_t kind = (uint64_t)id->kind + 1, irq = (uint16_t)id->irq;
	unsigned hash;

	HASH_VALUE(id->name, strlen(id->name), hash);
	return kind << 48 | irq << 32 | hash;
}

static uint64_t key_of_thread(const struct cause_id *id)
{
	return (uint32_t)id->task.host_tid;
}

/* Returns the number of series if there is none with that key. */
static size_t find_series(const struct rhythm *rhythm, uint64_t key)
{
	size_t index = 0;

	while (index < rhythm->count && rhythm->keys[index] != key)
		index++;
	return index;
}

/* A full table forgets the series that has taken the least time. */
static struct rhythm_series *get_series(struct rhythm *rhythm, uint64_t key)
{
	size_t index = find_series(rhythm, key);

	if (index < rhythm->count)
		return &rhythm->series[index];
	if (rhythm->count < RHYTHM_SERIES_LIMIT) {
		rhythm->count++;
	} else {
		index = 0;
		for (size_t i = 1; i < rhythm->count; i++)
			if (rhythm->series[i].total_ns < rhythm->series[index].total_ns)
				index = i;
	}
	rhythm->keys[index] = key;
	rhythm->series[index] = (struct rhythm_series){ 0 };
	return &rhythm->series[index];
}

/* Call it at a punctual burst. Late ones in between do not change how many cycles have passed. */
static void count_cycles(struct rhythm_intervals *intervals)
{
	double passed = intervals->uncounted_ns / intervals->mean_ns, cycles = round(passed);

	if (cycles <= MOST_COUNTED_CYCLES && fabs(passed - cycles) <= SAME_PHASE_WITHIN) {
		intervals->cycles += cycles;
		intervals->cycles_ns += intervals->uncounted_ns;
	}
	intervals->uncounted_ns = 0;
}

static void add_interval(struct rhythm_intervals *intervals, uint64_t start_ns)
{
	double interval_ns = (double)(start_ns - intervals->last_start_ns);
	double change_ns = fabs(interval_ns - (double)intervals->last_interval_ns);

	intervals->last_interval_ns = start_ns - intervals->last_start_ns;
	intervals->last_start_ns = start_ns;
	intervals->count++;
	intervals->uncounted_ns += interval_ns;
	if (change_ns > REGULAR_WITHIN * interval_ns)
		return;

	/* Welford's running variance. */
	double deviation_ns = interval_ns - intervals->mean_ns;
	intervals->regular_count++;
	intervals->mean_ns += deviation_ns / (double)intervals->regular_count;
	intervals->squared_deviations += deviation_ns * (interval_ns - intervals->mean_ns);
	if (fabs(interval_ns - intervals->mean_ns) <= REGULAR_WITHIN * intervals->mean_ns)
		count_cycles(intervals);
}

/* The time slices of a thread that stays runnable have the scheduler's rhythm, and not its own. */
static bool is_further_slice(const struct rhythm_series *series, const struct noise_link *link)
{
	return link->id.kind == CAUSE_THREAD && !link->origin[0] &&
	       link->id.task.host_tid == series->last_host_tid;
}

static void add_run(struct rhythm_series *series, uint64_t start_ns, const struct noise_link *link)
{
	uint64_t pause_ns =
		is_further_slice(series, link) ? 0 : start_ns - MIN(start_ns, series->last_end_ns);
	uint64_t least_pause_ns = SHORTEST_PAUSE_NS;

	FOR_EACH(intervals, series->scales, RHYTHM_SCALES) {
		if (!series->total_ns)
			intervals->last_start_ns = start_ns;
		else if (pause_ns >= least_pause_ns)
			add_interval(intervals, start_ns);
		else
			break;
		least_pause_ns *= SCALE_FACTOR;
	}
	series->total_ns += link->duration_ns;
	series->last_end_ns = start_ns + link->duration_ns;
	series->last_host_tid = link->id.task.host_tid;
}

void rhythm_add_gap(struct rhythm *rhythm, const struct noise_gap *gap)
{
	uint64_t start_ns = gap->at_ns;

	FOR_EACH(link, gap->chain, gap->chain_count) {
		/* Whether a thread will be summed with others of its name is not known yet. */
		if (link->id.kind == CAUSE_THREAD)
			add_run(get_series(rhythm, key_of_thread(&link->id)), start_ns, link);
		if (cause_id_is_specific(&link->id) || link->id.kind == CAUSE_THROTTLE)
			add_run(get_series(rhythm, key_of_name(&link->id)), start_ns, link);
		start_ns += link->duration_ns;
	}
}

static bool is_regular(const struct rhythm_intervals *intervals)
{
	double regular = (double)intervals->regular_count;

	/* The first interval has none before it to agree with. */
	if (intervals->regular_count < LEAST_REGULAR_COUNT ||
	    regular < LEAST_REGULAR_SHARE * (double)(intervals->count - 1))
		return false;

	double spread = sqrt(intervals->squared_deviations / regular) / intervals->mean_ns;
	return spread <= MIN(SPREAD_PER_SQUARED_COUNT * regular * regular, LARGEST_SPREAD);
}

/*
 * A late burst makes a long interval and then a short one, and often only the first counts as
 * regular. That makes the mean too long. In the sum of all cycles the two cancel out.
 */
static double exact_period_ns(const struct rhythm_intervals *intervals)
{
	double cycle_ns = intervals->cycles_ns / MAX(intervals->cycles, 1);

	if (fabs(cycle_ns - intervals->mean_ns) > LARGEST_SPREAD * intervals->mean_ns)
		return intervals->mean_ns;
	return cycle_ns;
}

/*
 * The longest regular interval is the period. A shorter one, if there is any, is that of the runs
 * within a burst.
 */
static uint64_t period_of(const struct rhythm_series *series)
{
	for (size_t scale = RHYTHM_SCALES; scale-- > 0;)
		if (is_regular(&series->scales[scale]))
			return (uint64_t)llround(exact_period_ns(&series->scales[scale]));
	return 0;
}

void rhythm_set_periods(const struct rhythm *rhythm, struct cause_table *causes)
{
	FOR_EACH(cause, causes->causes, causes->count) {
		bool is_one_thread = cause->id.kind == CAUSE_THREAD && !cause->threads;
		size_t index = find_series(rhythm, is_one_thread ? key_of_thread(&cause->id)
								 : key_of_name(&cause->id));

		if (index == rhythm->count)
			continue;

		const struct rhythm_series *series = &rhythm->series[index];
		double difference_ns = fabs((double)series->total_ns - (double)cause->total_ns);
		if (difference_ns <= SAME_TIME_WITHIN * (double)cause->total_ns)
			cause->period_ns = period_of(series);
	}
}
