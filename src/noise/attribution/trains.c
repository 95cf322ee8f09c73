/* Passes gaps through the levels of batches, and joins the trains of successive batches. */

#include "noise/attribution/trains.h"

#include <math.h>

#define TRAINS_IN_A_BATCH 6
/* One in so many of a batch's other gaps goes on to the next level. */
#define PROMOTED_ONE_IN 8
#define SAME_PERIOD_WITHIN 0.002

/* How far a new train is from the phase at which an earlier one would go on. */
static double phase_error_ns(const struct train_search_find *known,
			     const struct train_search_find *find)
{
	return fabs(remainder((double)find->first_ns - (double)known->last_ns,
			      (double)known->train.period_ns));
}

/* Several trains may have one period. Those that this batch has continued are `taken`. */
static struct train_search_find *
find_earlier(struct trains *trains, const struct train_search_find *find, const bool *taken)
{
	double period_ns = (double)find->train.period_ns;
	struct train_search_find *best = NULL;

	FOR_EACH(known, trains->found, trains->found_count) {
		if (taken[known - trains->found] ||
		    fabs((double)known->train.period_ns - period_ns) >
			    SAME_PERIOD_WITHIN * period_ns)
			continue;
		if (!best || phase_error_ns(known, find) < phase_error_ns(best, find))
			best = known;
	}
	return best;
}

/* A full table forgets the train that has taken the least time. */
static struct train_search_find *make_room(struct trains *trains)
{
	struct train_search_find *least = trains->found;

	if (trains->found_count < TRAINS_LIMIT)
		return &trains->found[trains->found_count++];
	FOR_EACH(known, trains->found, trains->found_count)
		if (known->train.total_ns < least->train.total_ns)
			least = known;
	return least;
}

static void continue_train(struct train_search_find *known, const struct train_search_find *find)
{
	struct noise_train *train = &known->train;
	double weight = (double)find->train.count / (double)(train->count + find->train.count);

	train->period_ns = (uint64_t)llround((1 - weight) * (double)train->period_ns +
					     weight * (double)find->train.period_ns);
	train->count += find->train.count;
	train->total_ns += find->train.total_ns;
	known->last_ns = MAX(known->last_ns, find->last_ns);
}

static void search_batch(struct trains *trains, struct trains_batch *batch)
{
	bool taken[TRAINS_LIMIT] = { false };
	struct train_search_find find;

	for (int i = 0; i < TRAINS_IN_A_BATCH; i++) {
		if (!train_search_take(batch->gaps, &batch->count, &find))
			return;

		struct train_search_find *known = find_earlier(trains, &find, taken);
		if (known) {
			continue_train(known, &find);
		} else {
			known = make_room(trains);
			*known = find;
		}
		taken[known - trains->found] = true;
	}
}

static int compare_longest_first(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

/* Copies a batch's longest gaps to the next, which must have room for them. */
static void promote(const struct trains_batch *batch, struct trains_batch *next)
{
	uint64_t durations[TRAIN_SEARCH_GAP_LIMIT];

	if (!batch->count)
		return;
	for (size_t i = 0; i < batch->count; i++)
		durations[i] = batch->gaps[i].duration_ns;
	qsort(durations, batch->count, sizeof(*durations), compare_longest_first);
	FOR_EACH(gap, batch->gaps, batch->count)
		if (gap->duration_ns > durations[batch->count / PROMOTED_ONE_IN])
			next->gaps[next->count++] = *gap;
}

static void empty_level(struct trains *trains, size_t level)
{
	struct trains_batch *batch = &trains->levels[level];

	search_batch(trains, batch);
	if (level + 1 < TRAINS_LEVELS)
		promote(batch, batch + 1);
	batch->count = 0;
}

void trains_add_gap(struct trains *trains, uint64_t at_ns, uint64_t duration_ns)
{
	const size_t full = TRAIN_SEARCH_GAP_LIMIT - TRAIN_SEARCH_GAP_LIMIT / PROMOTED_ONE_IN;
	struct trains_batch *first = &trains->levels[0];

	first->gaps[first->count++] = (struct train_search_gap){ at_ns, duration_ns };
	for (size_t level = 0; level < TRAINS_LEVELS && trains->levels[level].count >= full;
	     level++)
		empty_level(trains, level);
}

static int compare_trains(const void *a, const void *b)
{
	return COMPARE(((const struct noise_train *)b)->total_ns,
		       ((const struct noise_train *)a)->total_ns);
}

int trains_finish(struct trains *trains, struct noise_cpu *out)
{
	for (size_t level = 0; level < TRAINS_LEVELS; level++)
		empty_level(trains, level);
	FOR_EACH(find, trains->found, trains->found_count) {
		struct noise_train *train = ARRAY_PUSH(out->trains, out->train_count);

		if (!train)
			return -ENOMEM;
		*train = find->train;
	}
	ARRAY_SORT(out->trains, out->train_count, compare_trains);
	return 0;
}
