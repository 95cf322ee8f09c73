#include "unit.h"

#include "noise/attribution/gap_stats.h"

static int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void assert_percentile(uint64_t actual, const uint64_t *sorted, size_t count, int per_mille)
{
	uint64_t exact = sorted[(count * per_mille + 999) / 1000 - 1];

	assert_in_range(actual, exact, exact + exact / 40);
}

TEST(every_view_agrees_with_the_gaps)
{
	static uint64_t gaps[3000];
	uint64_t seed = 3;

	for (size_t count = 1; count <= ARRAY_SIZE(gaps); count = count * 3 / 2 + 1) {
		AUTO_FREE struct gap_stats *stats = calloc(1, sizeof(*stats));
		struct noise_link link = { 0 };
		struct noise_cpu cpu = { 0 };
		struct noise_step sum = { 0 };
		uint64_t now_ns = 0, in_buckets = 0;

		gap_stats_init(stats, &cpu);
		for (size_t i = 0; i < count; i++) {
			gaps[i] =
				random_between(&seed, 100, 200ULL << random_between(&seed, 0, 36));
			gap_stats_add_gap(stats, &(struct noise_gap){ now_ns, gaps[i], &link, 1 });
			now_ns += gaps[i] + random_between(&seed, 0, NS_PER_S);
		}
		gap_stats_add_runtime(stats, 0, now_ns);
		assert_int_equal(gap_stats_finish(stats, now_ns), 0);

		ARRAY_SORT(gaps, count, compare_u64);
		assert_percentile(cpu.p50_ns, gaps, count, 500);
		assert_percentile(cpu.p99_ns, gaps, count, 990);
		assert_percentile(cpu.p999_ns, gaps, count, 999);
		assert_int_equal(cpu.min_ns, gaps[0]);
		assert_int_equal(cpu.worst_count, MIN(count, NOISE_WORST_LIMIT));
		for (size_t i = 0; i < cpu.worst_count; i++)
			assert_int_equal(cpu.worst[i].duration_ns, gaps[count - 1 - i]);
		FOR_EACH(bucket, cpu.histogram, cpu.histogram_count)
			for (uint64_t i = 0; i < bucket->count; i++, in_buckets++)
				assert_in_range(gaps[in_buckets], bucket->from_ns,
						bucket->to_ns - 1);
		assert_int_equal(in_buckets, count);
		FOR_EACH(step, cpu.timeline, cpu.timeline_count) {
			assert_true(step->noise_ns <= step->runtime_ns);
			sum.runtime_ns += step->runtime_ns;
			sum.noise_ns += step->noise_ns;
			sum.max_ns = MAX(sum.max_ns, step->max_ns);
		}
		assert_int_equal(sum.runtime_ns, now_ns);
		assert_int_equal(sum.noise_ns, cpu.noise_ns);
		assert_int_equal(sum.max_ns, gaps[count - 1]);
		noise_cpu_free(&cpu);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { RUN(every_view_agrees_with_the_gaps) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
