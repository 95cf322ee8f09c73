/* A trial must tell a gain from the machine's own noise. */

#include "unit.h"

#include "tune/spread.h"

#define RUNS 4
#define TRIALS 10000

/* Most runs are near the level, and one in ten has a burst. */
static struct tune_spread measure(uint64_t *seed, double level)
{
	double values[RUNS];

	FOR_EACH(value, values, RUNS)
		*value = level * (double)random_between(seed, 90, 110) *
			 (random_between(seed, 1, 10) == 1 ? 3 : 1);
	return tune_spread_of(values, RUNS);
}

static int count_effect(enum tune_effect effect, double whole_after, double part_after)
{
	uint64_t seed = 1;
	int count = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		struct tune_spread wholes[] = { measure(&seed, 100), measure(&seed, whole_after) };
		struct tune_spread parts[] = { measure(&seed, 1), measure(&seed, part_after) };

		count += tune_effect_of(&wholes[0], &wholes[1], &parts[0], &parts[1]) == effect;
	}
	return count;
}

TEST(the_spread_is_the_range_and_the_median)
{
	struct tune_spread even = tune_spread_of((double[]){ 9, 1, 4, 2 }, 4);
	struct tune_spread odd = tune_spread_of((double[]){ 9, 1, 4 }, 3);

	assert_true(even.least == 1 && even.median == 3 && even.most == 9 && odd.median == 4);
}

TEST(a_knob_that_does_nothing_is_rarely_called_a_gain)
{
	assert_in_range(count_effect(TUNE_HELPED, 100, 1), 0, TRIALS / 50);
}

/* By chance, the whole is higher in every run once in 70 times, and no gain is then claimed. */
TEST(a_small_cause_that_is_gone_is_a_gain_though_the_whole_hides_it)
{
	assert_in_range(count_effect(TUNE_HELPED, 99, 0), TRIALS * 98 / 100, TRIALS);
}

TEST(a_knob_that_removes_its_cause_but_costs_more_is_no_gain)
{
	const struct tune_spread low = { 10, 11, 12 }, high = { 20, 21, 22 }, none = { 0 };

	assert_int_equal(tune_effect_of(&low, &high, &low, &none), TUNE_HURT);
	assert_int_equal(tune_effect_of(&low, &(struct tune_spread){ 13, 20, 30 }, &low, &none),
			 TUNE_UNCLEAR);
	assert_int_equal(tune_effect_of(&high, &low, &none, &none), TUNE_HELPED);
	assert_int_equal(tune_effect_of(&none, &none, &none, &none), TUNE_UNCLEAR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(the_spread_is_the_range_and_the_median),
		RUN(a_knob_that_does_nothing_is_rarely_called_a_gain),
		RUN(a_small_cause_that_is_gone_is_a_gain_though_the_whole_hides_it),
		RUN(a_knob_that_removes_its_cause_but_costs_more_is_no_gain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
