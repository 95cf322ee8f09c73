/* The bounded set of series of lost time by owner. */

#include "agent/collectors/noise/owner_series.h"
#include "base/duration.h"
#include "unit.h"

#define LIMIT 4

/* One interval, in which job 0 loses `ns[job]` to each of `count` jobs. */
static void feed(struct owner_series *series, const uint64_t *ns, size_t count, uint64_t now_ns)
{
	struct owner_times times = { 0 };

	for (size_t job = 0; job < count; job++) {
		struct owner_times_entry *entry = calloc(1, sizeof(*entry));

		*entry = (struct owner_times_entry){ { 0, job }, { { "victim" } }, ns[job] };
		STR_FORMAT(entry->pair.culprit.name, "job %zu", job);
		HASH_ADD(hh, times.entries, key, sizeof(entry->key), entry);
	}
	assert_int_equal(owner_series_update(series, &times, LIMIT, now_ns), 0);
	assert_in_range(series->count, 0, LIMIT);
	owner_times_clear(&times);
}

static uint64_t total_of(const struct owner_series *series, const char *culprit)
{
	FOR_EACH(row, series->rows, series->count)
		if (str_equal(row->pair.culprit.name, culprit))
			return row->total_ns;
	return 0;
}

TEST(the_largest_keep_their_series_and_one_takes_the_rest)
{
	struct owner_series series = { .is_by_culprit = true };

	feed(&series, (uint64_t[]){ 1, 50, 2, 40, 30 }, 5, 1);
	feed(&series, (uint64_t[]){ 1, 50, 2, 40, 30 }, 5, 2);
	assert_int_equal(total_of(&series, "job 1"), 100);
	assert_int_equal(total_of(&series, "job 4"), 60);
	assert_int_equal(total_of(&series, "other"), 6);

	/* One that is a little larger changes nothing, and a far larger one takes a place. */
	feed(&series, (uint64_t[]){ 35, 50, 0, 40, 30 }, 5, 3);
	assert_int_equal(total_of(&series, "other"), 41);
	feed(&series, (uint64_t[]){ 900, 50, 0, 40, 30 }, 5, 4);
	assert_int_equal(total_of(&series, "job 0"), 900);
	assert_int_equal(total_of(&series, "job 4"), 0);
	assert_int_equal(total_of(&series, "other"), 71);
	free(series.rows);
}

TEST(a_victim_sums_its_culprits_and_ends_when_it_is_idle)
{
	struct owner_series series = { 0 };

	feed(&series, (uint64_t[]){ 1, 2, 3, 4, 5 }, 5, 1);
	feed(&series, (uint64_t[]){ 10 }, 1, 2 * OWNER_SERIES_IDLE_NS);
	feed(&series, NULL, 0, 3 * OWNER_SERIES_IDLE_NS - 1);
	assert_int_equal(series.count, 1);
	assert_int_equal(series.rows->total_ns, 25);
	feed(&series, NULL, 0, 3 * OWNER_SERIES_IDLE_NS);
	assert_int_equal(series.count, 0);
	free(series.rows);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_largest_keep_their_series_and_one_takes_the_rest),
		cmocka_unit_test(a_victim_sums_its_culprits_and_ends_when_it_is_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
