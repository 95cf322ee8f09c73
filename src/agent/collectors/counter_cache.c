/* Keeps each device's previous counter values in a hash table, and judges their changes. */
#include "agent/collectors/counter_cache.h"

#include <assert.h>

#include "base/duration.h"
#include "base/hash.h"

/* No device moves ten terabytes a second, nor counts anything else that fast. */
#define MOST_PER_SECOND 1e13

struct counter_cache_row {
	UT_hash_handle hh;
	uint64_t round, read_ns;
	bool has_dropped; /* its counters went back, and have not moved since */
	/* The last values, then those from before the drop, and then the device's name. */
	uint64_t values[];
};

static struct counter_cache_row *find_or_add(struct counter_cache *cache, const char *device,
					     size_t count)
{
	size_t length = strlen(device);
	struct counter_cache_row *row;

	HASH_FIND(hh, cache->rows, device, length, row);
	if (row)
		return row;
	row = calloc(1, sizeof(*row) + 2 * count * sizeof(uint64_t) + length + 1);
	if (!row)
		return NULL;
	memset(row->values, 0xff, count * sizeof(uint64_t));

	const char *key = memcpy(row->values + 2 * count, device, length + 1);
	HASH_ADD_KEYPTR(hh, cache->rows, key, length, row);
	if (!HASH_WAS_ADDED(row))
		free(MOVE(row));
	return row;
}

/* Stores the values and fills `out`. Returns the device's row, or NULL if nothing was stored. */
static struct counter_cache_row *update_row(struct counter_cache *cache, const char *device,
					    const uint64_t *values, size_t count, uint64_t read_ns,
					    struct counter_delta *out)
{
	struct counter_cache_row *row = find_or_add(cache, device, count);

	assert(count <= COUNTER_DELTA_LIMIT);
	out->seconds = row ? (double)(read_ns - row->read_ns) / NS_PER_S : 0;
	out->went_back = false;
	if (!row || out->seconds <= 0) {
		memset(out->earlier, 0xff, count * sizeof(*values));
		counter_delta_discard(out, count);
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t earlier = row->values[i], value = values[i];

		out->earlier[i] = earlier;
		row->values[i] = value;
		if (earlier == MISSING || value == MISSING) {
			out->changes[i] = MISSING;
		} else if (value < earlier) {
			out->changes[i] = MISSING;
			out->went_back = true;
		} else {
			out->changes[i] = value - earlier;
		}
	}
	row->round = cache->round;
	row->read_ns = read_ns;
	return row;
}

void counter_cache_delta(struct counter_cache *cache, const char *device, const uint64_t *values,
			 size_t count, uint64_t read_ns, struct counter_delta *out)
{
	update_row(cache, device, values, count, read_ns, out);
}

static bool has_jumped(const struct counter_delta *delta, size_t count)
{
	FOR_EACH(change, delta->changes, count)
		if (*change != MISSING && (double)*change > MOST_PER_SECOND * delta->seconds)
			return true;
	return false;
}

static bool has_regained(const uint64_t *values, const uint64_t *before_drop, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (before_drop[i] != MISSING && values[i] < before_drop[i])
			return false;
	return true;
}

void counter_cache_delta_together(struct counter_cache *cache, const char *device,
				  const uint64_t *values, size_t count, uint64_t read_ns,
				  struct counter_delta *out)
{
	struct counter_cache_row *row = update_row(cache, device, values, count, read_ns, out);
	size_t size = count * sizeof(*values);

	if (!row)
		return;

	/* A driver may show zeroes while its device restarts, and then the old totals again. */
	uint64_t *before_drop = row->values + count;
	bool has_returned = false;
	if (out->went_back) {
		memcpy(before_drop, out->earlier, size);
		row->has_dropped = true;
	} else if (row->has_dropped && memcmp(values, out->earlier, size) != 0) {
		has_returned = has_regained(values, before_drop, count);
		row->has_dropped = false;
	}
	if (out->went_back || has_returned || has_jumped(out, count))
		counter_delta_discard(out, count);
}

bool counter_delta_unwrap(struct counter_delta *delta, size_t index, uint64_t value,
			  double most_per_second)
{
	uint64_t earlier = delta->earlier[index];

	if (earlier == MISSING || value >= earlier)
		return true;

	uint32_t change = (uint32_t)(value - earlier);
	if (earlier > UINT32_MAX || change > INT32_MAX || change > most_per_second * delta->seconds)
		return false;
	delta->changes[index] = change;
	return true;
}

void counter_delta_discard(struct counter_delta *delta, size_t count)
{
	memset(delta->changes, 0xff, count * sizeof(*delta->changes));
}

void counter_cache_end_round(struct counter_cache *cache)
{
	struct counter_cache_row *row, *next;

	HASH_ITER(hh, cache->rows, row, next)
		if (row->round != cache->round) {
			HASH_DEL(cache->rows, row); /* NOLINT(clang-analyzer-unix.Malloc) */
			free(row);
		}
	cache->round++;
}

void counter_cache_free(struct counter_cache *cache)
{
	cache->round++;
	counter_cache_end_round(cache);
}
