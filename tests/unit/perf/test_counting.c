/* Scaling and summing counts, for hardware that these machines lack. */

#include "unit.h"

#include "perf/series.h"

static struct event event;
static struct event_part part = { .scale = 1 };

static struct perf_count between(uint64_t value, uint64_t enabled_ns, uint64_t running_ns,
				 uint64_t new_value, uint64_t new_enabled_ns,
				 uint64_t new_running_ns)
{
	return count_between(
		&(struct group_totals){ enabled_ns, running_ns, { value } },
		&(struct group_totals){ new_enabled_ns, new_running_ns, { new_value } }, 0,
		&(struct perf_counter){ &event, &part });
}

TEST(multiplexing_is_scaled_on_the_deltas)
{
	const uint64_t year_ns = NS_PER_S * 86400 * 365;

	assert_true(between(1000, 100, 10, 1100, 200, 110).value == 100);
	assert_true(between(0, 0, 0, 500, 1000, 250).value == 2000);
	assert_true(between(0, 0, 0, year_ns, year_ns, year_ns / 2).value == 2.0 * year_ns);
	assert_null(between(7, 100, 100, 7, 200, 200).absent);
}

TEST(a_counter_that_never_ran_is_absent)
{
	assert_contains(between(0, 100, 0, 0, 200, 0).absent, "never got a hardware counter");
}

TEST(a_count_may_wrap_at_64_bits_and_is_absent_if_it_goes_back)
{
	assert_true(between(UINT64_MAX - 4, 0, 0, 5, 100, 100).value == 10);
	assert_contains(between(UINT32_MAX, 0, 0, 5, 100, 100).absent, "went back");
}

TEST(a_gauge_is_its_reading)
{
	event.is_snapshot = true;
	assert_true(between(60, 0, 0, 55, 100, 100).value == 55);
	assert_non_null(between(60, 0, 0, UINT64_MAX, 100, 100).absent);
	event.is_snapshot = false;
}

TEST(a_sum_is_absent_if_a_part_is_unless_that_cpu_is_offline)
{
	int ids[] = { 0, 8, 9 }, object_of[] = { 0, 0, 1, 1, 2 };
	struct topology topology = { .cpu_limit = 5,
				     .levels[LEVEL_SOCKET] = { ids, 3, object_of } };
	const struct perf_count offline = { "offline", .is_offline = true };
	const struct perf_counter counters[] = {
		{ &event, &part, 0, offline },
		{ &event, &part, 1, { .value = 5, .enabled_ns = 10, .running_ns = 4 } },
		{ &event, &part, 2, { .value = 5, .enabled_ns = 10, .running_ns = 10 } },
		{ &event, &part, 3, { "never ran" } },
		{ &event, &part, 4, offline },
	};
	struct series series;

	assert_int_equal(series_init(&series, &topology, &event, LEVEL_SOCKET), 0);
	series_update(&series, &topology, counters, ARRAY_SIZE(counters));
	assert_null(series.values[0].absent);
	assert_true(series.values[0].value == 5 && series.values[0].running == 0.4);
	assert_string_equal(series.values[1].absent, "never ran");
	assert_string_equal(series.values[2].absent, "offline");
	series_free(&series);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(multiplexing_is_scaled_on_the_deltas),
		RUN(a_counter_that_never_ran_is_absent),
		RUN(a_count_may_wrap_at_64_bits_and_is_absent_if_it_goes_back),
		RUN(a_gauge_is_its_reading),
		RUN(a_sum_is_absent_if_a_part_is_unless_that_cpu_is_offline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
