/* The histogram keeps only the buckets that hold a gap. */

#include "noise/attribution/gap_sums.h"

#include <assert.h>
#include <string.h>

/*
 * Returns the index of the first bucket that ends after `ns`. This runs for every gap, and the
 * outcome of each comparison is unpredictable, so the search is written to need no branch.
 */
static size_t find_bucket(const struct gap_sums *sums, uint64_t ns)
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
static struct noise_bucket *get_bucket(struct gap_sums *sums, const struct gap_sums_scale *scale,
				       uint64_t duration_ns)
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

int gap_sums_reserve(struct gap_sums *sums, const struct gap_sums_scale *scale,
		     uint64_t duration_ns)
{
	return get_bucket(sums, scale, duration_ns) ? 0 : -ENOMEM;
}

int gap_sums_add(struct gap_sums *sums, const struct gap_sums_scale *scale, uint64_t duration_ns)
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

int gap_sums_merge(struct gap_sums *sums, const struct gap_sums *from,
		   const struct gap_sums_scale *scale)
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

uint64_t gap_sums_percentile(const struct gap_sums *sums, uint64_t per_mille)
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

void gap_sums_free(struct gap_sums *sums)
{
	free(sums->buckets);
	*sums = (struct gap_sums){ 0 };
}

/*
 * A result's buckets are at most 2.5% wide, and have a bound at every 1, 2 and 5 from 100 ns up: a
 * decade, scaled to 100..999, has 50 buckets of 2, 60 of 5 and 50 of 10.
 */
static struct noise_bucket decimal_bucket_of(UNUSED const void *context, uint64_t ns)
{
	uint64_t unit_ns = 1;

	if (ns < GAP_SUMS_FIRST_BOUND_NS)
		return (struct noise_bucket){ .to_ns = GAP_SUMS_FIRST_BOUND_NS };
	while (ns / unit_ns >= 1000)
		unit_ns *= 10;

	uint64_t scaled = ns / unit_ns;
	uint64_t width_ns = unit_ns * (scaled < 200 ? 2 : scaled < 500 ? 5 : 10);
	uint64_t from_ns = ns - ns % width_ns;
	return (struct noise_bucket){ from_ns, from_ns + MIN(width_ns, UINT64_MAX - from_ns) };
}

const struct gap_sums_scale gap_sums_decimal_scale = { decimal_bucket_of };
