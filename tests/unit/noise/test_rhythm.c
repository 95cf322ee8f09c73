/* Periods and trains, planted in seeded streams that are replayed through attribution. */

#include <math.h>

#include "stream.h"

#define SEEDS 25
#define CULPRIT 200

/* A gap that the thread `tid` takes. With a `tid` of 0, nothing explains it. */
struct planted {
	uint64_t at_ns, duration_ns;
	pid_t tid;
	bool exits;
	bool is_time_slice; /* the thread was runnable all along, so nothing wakes it */
};

static struct planted *gaps;
static size_t gap_count;
static uint64_t seed, run_ns;
static struct noise_cpu cpu;

static void plant(struct planted gap)
{
	struct planted *slot = ARRAY_PUSH(gaps, gap_count);

	assert_non_null(slot);
	*slot = gap;
}

/* Plants the gap in `percent` of the cycles, each up to `jitter_ns` late. */
static void plant_regular(struct planted gap, uint64_t period_ns, uint64_t jitter_ns,
			  unsigned percent)
{
	for (uint64_t due_ns = gap.at_ns; due_ns < run_ns; due_ns += period_ns) {
		gap.at_ns = due_ns + random_between(&seed, 0, jitter_ns);
		if (random_between(&seed, 1, 100) <= percent)
			plant(gap);
		gap.tid += gap.exits;
	}
}

/* A Poisson process of bursts, each with up to `burst` gaps of 1 to 20 us. */
static void plant_random(pid_t tid, uint64_t mean_interval_ns, unsigned burst)
{
	for (uint64_t at_ns = 0; at_ns < run_ns;) {
		double uniform = (double)random_between(&seed, 1, UINT32_MAX) / UINT32_MAX;

		at_ns += (uint64_t)(-log(uniform) * (double)mean_interval_ns);
		for (uint64_t n = random_between(&seed, 1, burst); n > 0; n--) {
			plant((struct planted){ at_ns, random_between(&seed, 1000, 20000), tid });
			at_ns += random_between(&seed, 20000, 200000) * (burst > 1);
		}
	}
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct planted *)a)->at_ns, ((const struct planted *)b)->at_ns);
}

static void feed(struct attribution *attribution, enum trace_event_type type, uint64_t at_ns,
		 pid_t running, pid_t next, bool exits)
{
	struct trace_event event = event_of(type, NS_PER_S + at_ns, running, thread(next));

	if (type == TRACE_SWITCH)
		event.state = exits ? TASK_ENDED : TASK_BLOCKED;
	if (exits)
		STR_COPY(event.task.name, "job");
	attribution_feed(attribution, &event);
}

/* A gap that would start within another is lost in it, as on a real CPU. */
static void replay(const char *engine)
{
	noise_cpu_free(&cpu);
	STR_COPY(cpu.engine, engine);

	AUTO(attribution_free) struct attribution *attribution = attribution_new(&cpu, NULL);
	uint64_t end_ns = 0;

	ARRAY_SORT(gaps, gap_count, compare_starts);
	feed(attribution, TRACE_RUN_START, 0, PROBE, 0, false);
	feed(attribution, TRACE_MEASURE_ON, 0, PROBE, 0, false);
	FOR_EACH(gap, gaps, gap_count) {
		if (gap->at_ns <= end_ns)
			continue;
		end_ns = gap->at_ns + gap->duration_ns;
		feed(attribution, TRACE_GAP_BEGIN, gap->at_ns, PROBE, 0, false);
		if (gap->tid && !gap->exits && !gap->is_time_slice)
			feed(attribution, TRACE_WAKEUP, gap->at_ns, PROBE, gap->tid, false);
		if (gap->tid) {
			feed(attribution, TRACE_SWITCH, gap->at_ns, PROBE, gap->tid, false);
			feed(attribution, TRACE_SWITCH, end_ns, gap->tid, PROBE, gap->exits);
		}
		feed(attribution, TRACE_GAP_END, end_ns, PROBE, 0, false);
	}
	assert_int_equal(attribution_finish(attribution, NS_PER_S + MAX(run_ns, end_ns)), 0);
	assert_adds_up(&cpu);
	free(MOVE(gaps));
	gap_count = 0;
}

static void begin(uint64_t case_seed, uint64_t seconds)
{
	seed = case_seed;
	run_ns = seconds * NS_PER_S;
}

static int free_result(UNUSED void **state)
{
	noise_cpu_free(&cpu);
	return 0;
}

#define assert_near(value, expected, part) \
	assert_in_range(value, (double)(expected) * (1 - (part)), (double)(expected) * (1 + (part)))

TEST(a_thread_that_wakes_regularly_has_its_period_among_random_ones)
{
	for (uint64_t n = 0; n < SEEDS; n++) {
		begin(n, 5);
		plant_regular((struct planted){ 7000, NS_PER_MS, CULPRIT }, 505 * NS_PER_MS,
			      3 * NS_PER_MS, 100);
		for (pid_t tid = 300; tid < 400; tid++)
			plant_random(tid, 4 * NS_PER_S, 1);
		replay("probe");
		assert_near(find_cause(&cpu, "t200")->period_ns, 505 * NS_PER_MS, 0.002);
	}
}

TEST(late_runs_do_not_lengthen_the_period)
{
	const uint64_t period_ns = 7 * NS_PER_MS;
	const uint64_t late_us[50] = { [10] = 600, [20] = 600, [30] = 2000, [31] = 4000 };

	begin(1, 5);
	for (uint64_t cycle = 1; cycle * period_ns < run_ns; cycle++) {
		uint64_t late_ns = late_us[cycle % ARRAY_SIZE(late_us)] * NS_PER_US;

		plant((struct planted){ cycle * period_ns + late_ns, 80 * NS_PER_US, CULPRIT });
	}
	replay("probe");
	assert_in_range(cpu.causes.causes[0].period_ns, period_ns - 2000, period_ns + 2000);
}

TEST(the_runs_of_one_burst_are_not_the_period)
{
	begin(1, 10);
	for (uint64_t slice = 0; slice < 25; slice++)
		plant_regular(
			(struct planted){ 1000 + slice * 8 * NS_PER_MS, 4 * NS_PER_MS, CULPRIT },
			NS_PER_S, 0, 100);
	replay("probe");
	assert_int_equal(find_cause(&cpu, "t200")->period_ns, NS_PER_S);
}

TEST(the_time_slices_of_a_busy_thread_are_no_period)
{
	begin(1, 5);
	plant_regular((struct planted){ 1000, 4 * NS_PER_MS, CULPRIT, .is_time_slice = true },
		      8 * NS_PER_MS, 0, 100);
	replay("probe");
	assert_int_equal(find_cause(&cpu, "t200")->count, 625);
	assert_int_equal(find_cause(&cpu, "t200")->period_ns, 0);
}

TEST(short_lived_processes_have_the_period_of_their_sum)
{
	begin(1, 5);
	plant_regular((struct planted){ 1000, NS_PER_MS, CULPRIT, true }, 50 * NS_PER_MS, 0, 100);
	replay("probe");
	assert_int_equal(find_cause(&cpu, "job")->threads, 100);
	assert_int_equal(find_cause(&cpu, "job")->period_ns, 50 * NS_PER_MS);
}

TEST(a_thread_that_changes_its_period_has_none)
{
	begin(1, 5);
	plant_regular((struct planted){ 1000, 5000, CULPRIT }, 100 * NS_PER_MS, 0, 100);
	run_ns *= 2;
	plant_regular((struct planted){ run_ns / 2, 5000, CULPRIT }, 200 * NS_PER_MS, 0, 100);
	replay("probe");
	assert_int_equal(find_cause(&cpu, "t200")->period_ns, 0);
}

TEST(random_threads_have_no_period)
{
	for (uint64_t n = 0; n < SEEDS; n++) {
		begin(n, 5);
		for (pid_t tid = 1; tid <= 20; tid++)
			plant_random(CULPRIT + tid, (uint64_t)tid * tid * 3 * NS_PER_MS, 1 + n % 4);
		replay("probe");
		FOR_EACH(cause, cpu.causes.causes, cpu.causes.count)
			assert_int_equal(cause->period_ns, 0);
	}
}

TEST(a_train_is_found_with_its_period_among_random_gaps)
{
	for (uint64_t n = 0; n < SEEDS; n++) {
		begin(n, 5);

		uint64_t period_ns = random_between(&seed, NS_PER_MS, 2 * NS_PER_MS << n % 7);
		unsigned percent = random_between(&seed, 70, 100);
		plant_regular((struct planted){ 5000, 32000 }, period_ns, 40000, percent);
		plant_random(0, 3 * NS_PER_MS, 1);
		replay("probe");
		assert_int_equal(cpu.train_count, 1);
		assert_near(cpu.trains[0].period_ns, period_ns, 0.0002);

		uint64_t planted_ns = run_ns / period_ns * percent / 100 * 32000;
		assert_near(cpu.trains[0].total_ns, planted_ns, 0.25);
	}
}

TEST(two_trains_a_third_of_their_period_apart_are_not_one_faster_train)
{
	for (uint64_t n = 0; n < SEEDS; n++) {
		begin(n, 10);
		plant_regular((struct planted){ 5000, 43000 }, 10 * NS_PER_MS, 20000, 95);
		plant_regular((struct planted){ 3338000, 30000 }, 10 * NS_PER_MS, 20000, 95);
		plant_random(0, 4 * NS_PER_MS, 1);
		replay("probe");
		assert_int_equal(cpu.train_count, 2);
		FOR_EACH(train, cpu.trains, cpu.train_count) {
			assert_near(train->period_ns, 10 * NS_PER_MS, 0.00005);
			assert_near(train->count, 950, 0.05);
		}
		assert_near(cpu.trains[0].total_ns, 950 * 43000, 0.05);
		assert_near(cpu.trains[1].total_ns, 950 * 30000, 0.05);
	}
}

TEST(a_rare_long_gap_is_a_train_beside_a_frequent_one)
{
	begin(1, 120);
	plant_regular((struct planted){ 500000, 300000 }, 4 * NS_PER_S, 20000, 100);
	plant_regular((struct planted){ 5000, 30000 }, 10 * NS_PER_MS, 20000, 100);
	plant_random(0, 2 * NS_PER_MS, 1);
	replay("probe");
	assert_int_equal(cpu.train_count, 2);
	assert_near(cpu.trains[0].period_ns, 10 * NS_PER_MS, 0.00005);
	assert_near(cpu.trains[1].period_ns, 4 * NS_PER_S, 0.00005);
	assert_near(cpu.trains[1].total_ns, 30 * 300000, 0.1);
}

TEST(random_gaps_have_no_train)
{
	for (uint64_t n = 0; n < 8 * SEEDS; n++) {
		uint64_t interval_ns = 100 * NS_PER_US << n % 13;

		begin(n, MAX(MIN(3000 * interval_ns / NS_PER_S, 20), 1));
		plant_random(0, interval_ns, 1 + n % 3 * 4);
		replay("probe");
		assert_int_equal(find_cause(&cpu, "unexplained")->total_ns, cpu.noise_ns);
		assert_int_equal(cpu.train_count, 0);
	}
}

TEST(the_wake_ups_of_a_watched_workload_are_no_train)
{
	begin(1, 2);
	plant_regular((struct planted){ 5000, 30000 }, NS_PER_MS, 0, 100);
	replay("passive");
	assert_int_equal(find_cause(&cpu, "unexplained")->count, 2000);
	assert_int_equal(cpu.train_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_thread_that_wakes_regularly_has_its_period_among_random_ones),
		RUN(late_runs_do_not_lengthen_the_period),
		RUN(the_runs_of_one_burst_are_not_the_period),
		RUN(the_time_slices_of_a_busy_thread_are_no_period),
		RUN(short_lived_processes_have_the_period_of_their_sum),
		RUN(a_thread_that_changes_its_period_has_none),
		RUN(random_threads_have_no_period),
		RUN(a_train_is_found_with_its_period_among_random_gaps),
		RUN(two_trains_a_third_of_their_period_apart_are_not_one_faster_train),
		RUN(a_rare_long_gap_is_a_train_beside_a_frequent_one),
		RUN(random_gaps_have_no_train),
		RUN(the_wake_ups_of_a_watched_workload_are_no_train),
	};

	return cmocka_run_group_tests(tests, NULL, free_result);
}
