/* A new series replaces an old one only if it is clearly larger, so that the set stays calm. */
#include "agent/collectors/noise/owner_series.h"

#include <string.h>

#include "base/duration.h"

/* Each interval takes this part off `recent_ns`, which so sums about that many intervals. */
#define RECENT_INTERVALS 4

static int by_pair(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct owner_times_pair));
}

static int largest_first(const void *left, const void *right)
{
	const struct owner_series_row *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: by_pair(a, b);
}

/* Makes a row for each distinct pair of the interval, and returns their number. */
static size_t list_rises(const struct owner_series *series, const struct owner_times *times,
			 struct owner_series_row *rises)
{
	size_t count = 0, kept = 0;

	for (const struct owner_times_entry *entry = times->entries; entry;
	     entry = entry->hh.next) {
		rises[count] = (struct owner_series_row){ entry->pair, entry->ns };
		if (!series->is_by_culprit)
			rises[count].pair.culprit = (struct owner_times_party){ 0 };
		count += entry->ns > 0;
	}
	ARRAY_SORT(rises, count, by_pair);
	FOR_EACH(rise, rises, count)
		if (kept && by_pair(&rises[kept - 1], rise) == 0)
			rises[kept - 1].total_ns += rise->total_ns;
		else
			rises[kept++] = *rise;
	ARRAY_SORT(rises, kept, largest_first);
	return kept;
}

static struct owner_series_row *find_row(const struct owner_series *series,
					 const struct owner_times_pair *pair)
{
	FOR_EACH(row, series->rows, series->count)
		if (by_pair(row, pair) == 0)
			return row;
	return NULL;
}

static void add_time(struct owner_series_row *row, uint64_t ns, uint64_t now_ns)
{
	row->total_ns += ns;
	row->recent_ns += ns;
	row->risen_ns = now_ns;
}

static void end_idle_rows(struct owner_series *series, uint64_t now_ns)
{
	size_t kept = 0;

	FOR_EACH(row, series->rows, series->count)
		if (now_ns - row->risen_ns < OWNER_SERIES_IDLE_NS)
			series->rows[kept++] = *row;
	series->count = kept;
}

/* The row that has lost least of late, if `ns` is more. */
static struct owner_series_row *find_smaller_row(const struct owner_series *series,
						 const struct owner_series_row *other, uint64_t ns)
{
	struct owner_series_row *least = NULL;

	FOR_EACH(row, series->rows, series->count)
		if (row != other && row->recent_ns < ns &&
		    (!least || row->recent_ns < least->recent_ns))
			least = row;
	return least;
}

int owner_series_update(struct owner_series *series, const struct owner_times *times, size_t limit,
			uint64_t now_ns)
{
	const struct owner_times_pair other = { { "other" } },
				      others = { { "other" }, { "other" } };
	const struct owner_times_pair *rest = series->is_by_culprit ? &others : &other;
	AUTO_FREE struct owner_series_row *rises =
		calloc(HASH_COUNT(times->entries) + 1, sizeof(*rises));
	uint64_t rest_ns = times->other_ns;

	series->rows = series->rows ?: calloc(limit, sizeof(*series->rows));
	if (!rises || !series->rows)
		return -ENOMEM;

	size_t count = list_rises(series, times, rises);
	FOR_EACH(row, series->rows, series->count)
		row->recent_ns -= row->recent_ns / RECENT_INTERVALS;

	/* The largest come first, so a row is replaced only before it has got this interval's time.
	 */
	struct owner_series_row *rest_row = find_row(series, rest);
	FOR_EACH(rise, rises, count) {
		struct owner_series_row *row = find_row(series, &rise->pair);

		if (!row) {
			row = series->count + !rest_row < limit
				      ? &series->rows[series->count++]
				      : find_smaller_row(series, rest_row, rise->total_ns);
			if (row)
				*row = (struct owner_series_row){ rise->pair };
		}
		if (row)
			add_time(row, rise->total_ns, now_ns);
		else
			rest_ns += rise->total_ns;
	}
	if (rest_ns && !rest_row) {
		rest_row = &series->rows[series->count++];
		*rest_row = (struct owner_series_row){ *rest };
	}
	if (rest_ns)
		add_time(rest_row, rest_ns, now_ns);
	end_idle_rows(series, now_ns);
	return 0;
}
