/* The gap accumulator, and what a result derives from its gaps. */

#include "unit.h"

#include "noise/attribution/gap_stats.h"
#include "run/recorder/ring.h"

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

static struct noise_bucket tens_bucket_of(UNUSED const void *context, uint64_t ns)
{
	if (ns >= 100)
		return (struct noise_bucket){ 100, UINT64_MAX };
	return (struct noise_bucket){ ns / 10 * 10, ns / 10 * 10 + 10 };
}

TEST(the_sums_use_the_callers_buckets_and_keep_only_those_that_hold_a_gap)
{
	const uint64_t gaps[] = { 50, 59, 100, 10, 60, 19, 9, 1000000, 59 };
	const struct noise_bucket expected[] = {
		{ 0, 10, 1 }, { 10, 20, 2 }, { 50, 60, 3 }, { 60, 70, 1 }, { 100, UINT64_MAX, 2 },
	};
	const struct gap_sums_scale scale = { tens_bucket_of };
	struct gap_sums sums = { 0 }, plain = { 0 };

	FOR_EACH(ns, gaps, ARRAY_SIZE(gaps)) {
		assert_int_equal(gap_sums_add(&sums, &scale, *ns), 0);
		assert_int_equal(gap_sums_add(&plain, NULL, *ns), 0);
	}
	assert_int_equal(sums.count, 9);
	assert_int_equal(sums.total_ns, 1000366);
	assert_int_equal(sums.min_ns, 9);
	assert_int_equal(sums.max_ns, 1000000);
	assert_int_equal(sums.bucket_count, ARRAY_SIZE(expected));
	assert_memory_equal(sums.buckets, expected, sizeof(expected));
	assert_int_equal(plain.total_ns, sums.total_ns);
	assert_null(plain.buckets);
	gap_sums_free(&sums);
}

TEST(a_results_buckets_have_the_bounds_of_the_file_format)
{
	const uint64_t gaps[] = { 99, 100, 199, 200, 499, 500, 999, 1000, 2049, 7654321 };
	const struct noise_bucket expected[] = {
		{ 0, 100, 1 },	   { 100, 102, 1 },	    { 198, 200, 1 },  { 200, 205, 1 },
		{ 495, 500, 1 },   { 500, 510, 1 },	    { 990, 1000, 1 }, { 1000, 1020, 1 },
		{ 2000, 2050, 1 }, { 7600000, 7700000, 1 },
	};
	AUTO_FREE struct gap_stats *stats = calloc(1, sizeof(*stats));
	struct noise_link link = { 0 };
	struct noise_cpu cpu = { 0 };

	gap_stats_init(stats, &cpu);
	FOR_EACH(ns, gaps, ARRAY_SIZE(gaps))
		gap_stats_add_gap(stats, &(struct noise_gap){ 0, *ns, &link, 1 });
	assert_int_equal(cpu.histogram_count, ARRAY_SIZE(expected));
	assert_memory_equal(cpu.histogram, expected, sizeof(expected));
	noise_cpu_free(&cpu);
}

#define PLANTED_GAPS 100

/* The thread with the gap's number takes two thirds of each gap, between two interrupts. */
struct planted_gap {
	struct noise_gap gap;
	struct noise_link chain[3];
};

static uint64_t plant_gaps(struct planted_gap *gaps, uint64_t spacing_ns)
{
	uint64_t seed = spacing_ns, now_ns = 0;

	for (int i = 0; i < PLANTED_GAPS; i++) {
		uint64_t sixth_ns = random_between(&seed, 1, 20) * 1000;
		struct noise_link *chain = gaps[i].chain;

		chain[0] = (struct noise_link){ cause_id_of_kind(CAUSE_IRQ), sixth_ns };
		chain[1] = (struct noise_link){ { CAUSE_THREAD, .task.host_tid = i + 1 },
						4 * sixth_ns };
		chain[2] = (struct noise_link){ cause_id_of_kind(CAUSE_SOFTIRQ), sixth_ns };
		STR_FORMAT(chain[1].id.name, "thread-%d", i);
		gaps[i].gap = (struct noise_gap){ now_ns, 6 * sixth_ns, chain, 3 };
		now_ns += 6 * sixth_ns + random_between(&seed, 0, spacing_ns);
	}
	return now_ns;
}

/* Of gaps that are equally long, the first counts. A step without a gap names nobody. */
static void assert_leaders(const struct noise_cpu *cpu, const struct planted_gap *gaps)
{
	assert_true(cpu->timeline_count > 0);
	for (size_t i = 0; i < cpu->timeline_count; i++) {
		const char *name = "";
		uint64_t longest_ns = 0;

		FOR_EACH(planted, gaps, PLANTED_GAPS) {
			if (planted->gap.at_ns / cpu->step_ns != i ||
			    planted->gap.duration_ns <= longest_ns)
				continue;
			longest_ns = planted->gap.duration_ns;
			name = planted->chain[1].id.name;
		}
		assert_int_equal(cpu->timeline[i].max_ns, longest_ns);
		assert_string_equal(cpu->timeline[i].leader.name, name);
	}
}

TEST(each_step_names_the_leader_of_its_longest_gap_however_often_steps_merge)
{
	static struct planted_gap gaps[PLANTED_GAPS];

	for (uint64_t spacing_ns = NS_PER_MS; spacing_ns < 100 * NS_PER_S; spacing_ns *= 3) {
		AUTO_FREE struct gap_stats *stats = calloc(1, sizeof(*stats));
		uint64_t end_ns = plant_gaps(gaps, spacing_ns);
		struct noise_cpu cpu = { 0 };

		gap_stats_init(stats, &cpu);
		FOR_EACH(planted, gaps, PLANTED_GAPS)
			gap_stats_add_gap(stats, &planted->gap);
		assert_int_equal(gap_stats_finish(stats, 4 * end_ns), 0);
		assert_leaders(&cpu, gaps);
		noise_cpu_free(&cpu);
	}
}

TEST(a_recorded_stretch_names_the_leaders_too)
{
	static struct planted_gap gaps[PLANTED_GAPS];
	struct recorder_ring *ring = calloc(1, sizeof(*ring));
	uint64_t end_ns = plant_gaps(gaps, 4 * NS_PER_MS);
	struct noise_cpu cpu = { 0 };

	FOR_EACH(planted, gaps, PLANTED_GAPS)
		assert_int_equal(recorder_ring_add_gap(ring, &planted->gap), 0);
	assert_int_equal(recorder_ring_to_result(ring, 0, 0, end_ns, &cpu), 0);
	assert_leaders(&cpu, gaps);
	noise_cpu_free(&cpu);
	recorder_ring_free(ring);
}

TEST(the_timeline_and_the_worst_gaps_agree_on_the_leader_of_a_long_chain)
{
	AUTO_FREE struct gap_stats *stats = calloc(1, sizeof(*stats));
	struct noise_link chain[3 * NOISE_CHAIN_LIMIT];
	struct noise_gap gap = { .chain = chain, .chain_count = ARRAY_SIZE(chain) };
	struct noise_cpu cpu = { 0 };

	for (int i = 0; i < 3 * NOISE_CHAIN_LIMIT; i++) {
		chain[i] =
			(struct noise_link){ { CAUSE_THREAD, .task.host_tid = i + 1 }, 1000 + i };
		gap.duration_ns += chain[i].duration_ns;
	}
	gap_stats_init(stats, &cpu);
	gap_stats_add_gap(stats, &gap);
	assert_int_equal(gap_stats_finish(stats, NS_PER_MS), 0);
	assert_true(cause_id_equal(&cpu.timeline->leader, &noise_gap_leader(cpu.worst)->id));
	noise_cpu_free(&cpu);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(every_view_agrees_with_the_gaps),
		RUN(the_sums_use_the_callers_buckets_and_keep_only_those_that_hold_a_gap),
		RUN(a_results_buckets_have_the_bounds_of_the_file_format),
		RUN(each_step_names_the_leader_of_its_longest_gap_however_often_steps_merge),
		RUN(a_recorded_stretch_names_the_leaders_too),
		RUN(the_timeline_and_the_worst_gaps_agree_on_the_leader_of_a_long_chain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
