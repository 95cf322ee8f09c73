/* A sleeper's tally. */

#include "unit.h"

#include "noise/measurers/sleeper_loop.h"

static struct sleeper_shared *tally_new(uint64_t unit_ns, uint64_t buckets, uint64_t spikes)
{
	struct sleeper_settings settings = SLEEPER_SETTINGS;

	settings.interval_ns = NS_PER_MS;
	settings.unit_ns = unit_ns;
	settings.buckets = buckets;
	settings.spikes = spikes;
	settings.spike_above = 5;

	struct sleeper_shared *tally = calloc(1, sleeper_shared_size(&settings));
	assert_non_null(tally);
	tally->settings = settings;
	return tally;
}

static void add(struct sleeper_shared *tally, uint64_t latency_ns)
{
	sleeper_tally(tally, &(struct sleeper_sample){ .latency_ns = latency_ns }, tally->count);
}

TEST(values_are_cut_to_units_and_the_lists_keep_to_their_room)
{
	AUTO_FREE struct sleeper_shared *tally = tally_new(NS_PER_US, 3, 2);
	const uint64_t latencies_ns[] = { 2999, 3000, 1000, 5999, 6000, 3500000, 7000 };

	FOR_EACH(ns, latencies_ns, ARRAY_SIZE(latencies_ns))
		add(tally, *ns);
	assert_int_equal(tally->min, 1);
	assert_int_equal(tally->max, 3500);
	assert_int_equal(tally->sum, 2 + 3 + 1 + 5 + 6 + 3500 + 7);
	assert_int_equal(tally->missed, 3);
	assert_memory_equal(sleeper_histogram(tally), ((uint64_t[]){ 0, 1, 1 }), 24);
	assert_int_equal(tally->overflow_count, 5);
	assert_memory_equal(sleeper_overflow_cycles(tally), ((uint64_t[]){ 1, 3, 4 }), 24);
	assert_int_equal(tally->spike_count, 3);
	assert_int_equal(sleeper_spikes(tally)[1].value, 3500);
}

TEST(a_minimum_above_a_millisecond_is_true_in_nanoseconds)
{
	AUTO_FREE struct sleeper_shared *tally = tally_new(1, 0, 0);

	add(tally, 2 * NS_PER_MS);
	assert_int_equal(tally->min, 2 * NS_PER_MS);
}

TEST(a_percentile_is_never_too_low_and_at_most_a_32nd_too_high)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		AUTO_FREE struct sleeper_shared *tally = tally_new(1, 0, 0);
		uint64_t draw = seed,
			 median = random_between(&draw, 1, UINT64_C(1) << (seed % 40 + 1));

		add(tally, median / 2);
		add(tally, median);
		add(tally, 4 * median);
		assert_in_range(sleeper_percentile(tally, 500), median, median + median / 32);
		assert_int_equal(sleeper_percentile(tally, 999), 4 * median);
	}
}

TEST(an_overwritten_sample_is_not_read)
{
	AUTO_FREE struct sleeper_shared *tally = tally_new(1, 0, 0);
	struct sleeper_sample sample;

	for (uint64_t i = 0; i < SLEEPER_RING_SLOTS + 1; i++)
		add(tally, i);
	assert_false(sleeper_read(tally, 0, &sample));
	/* The sleeper may be filling this slot. */
	assert_false(sleeper_read(tally, 1, &sample));
	assert_true(sleeper_read(tally, 2, &sample));
	assert_int_equal(sample.latency_ns, 2);
}

TEST(a_wakeup_is_owed_before_the_sleeper_has_run)
{
	AUTO_FREE struct sleeper_shared *tally = tally_new(1, 0, 0);
	uint64_t before_ns = clock_ns(CLOCK_MONOTONIC);

	sleeper_plan_start(tally, &(struct sleeper_common){ 0 });
	assert_in_range(tally->due_ns, before_ns + NS_PER_MS,
			clock_ns(CLOCK_MONOTONIC) + NS_PER_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(values_are_cut_to_units_and_the_lists_keep_to_their_room),
		RUN(a_minimum_above_a_millisecond_is_true_in_nanoseconds),
		RUN(a_percentile_is_never_too_low_and_at_most_a_32nd_too_high),
		RUN(an_overwritten_sample_is_not_read),
		RUN(a_wakeup_is_owed_before_the_sleeper_has_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
