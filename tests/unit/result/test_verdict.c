/* A run passes only if it could have seen every gap. */
#include "result/verdict.h"
#include "results.h"

#define LIMIT_NS 100

static struct result result;
static struct noise_cpu *cpu;

/* A run whose longest gap is exactly at the limit. */
static int start(UNUSED void **state)
{
	cpu = add_cpu(&result, 3, NS_PER_S);
	add_cause(cpu, thread_id("a", 1), LIMIT_NS);
	return 0;
}

static int stop(UNUSED void **state)
{
	result_free(&result);
	return 0;
}

static void assert_verdict(enum result_verdict verdict, const char *reason)
{
	verdict_judge(&result, (struct verdict_limits){ LIMIT_NS }, true);
	assert_int_equal(result.verdict, verdict);
	assert_string_equal(result.verdict_reason, reason);
}

TEST(a_longer_gap_fails_even_an_interrupted_run)
{
	assert_verdict(VERDICT_PASS, "");
	result.noise.was_interrupted = true;
	assert_verdict(VERDICT_INCONCLUSIVE, "the run was interrupted");
	cpu->max_ns++;
	assert_verdict(VERDICT_FAIL, "");
}

TEST(a_watched_threads_wait_counts_like_a_gap)
{
	result.noise.workload.longest_wait_ns = LIMIT_NS + 1;
	assert_verdict(VERDICT_FAIL, "");
}

TEST(unmeasured_time_matters_if_a_longer_gap_fits_into_it)
{
	cpu->runtime_ns -= LIMIT_NS;
	assert_verdict(VERDICT_PASS, "");
	cpu->runtime_ns--;
	assert_verdict(VERDICT_INCONCLUSIVE, "CPU 3 was not measured throughout");
	STR_COPY(cpu->engine, "tracer");
	assert_verdict(VERDICT_PASS, "");
	cpu->loop.blind_ns = LIMIT_NS + 1;
	assert_verdict(VERDICT_INCONCLUSIVE, "CPU 3 was not measured throughout");
}

TEST(each_hole_in_a_run_is_a_reason)
{
	result.noise.threshold_ns = LIMIT_NS + 1;
	assert_verdict(VERDICT_INCONCLUSIVE,
		       "the clock source is too slow to show gaps under 101 ns");
	STR_COPY(cpu->caveat, "it went offline");
	assert_verdict(VERDICT_INCONCLUSIVE, "CPU 3 was not measured throughout: it went offline");
	cpu->lost_gaps = 1;
	assert_verdict(VERDICT_INCONCLUSIVE, "gaps were lost on CPU 3");
	STR_COPY(cpu->not_measured, "it is occupied");
	assert_verdict(VERDICT_INCONCLUSIVE, "CPU 3 was not measured");
	STR_COPY(result.noise.abort_reason, "the probe died");
	assert_verdict(VERDICT_INCONCLUSIVE, "the probe died");
}

TEST(passive_mode_needs_a_workload_that_ran_throughout)
{
	STR_COPY(cpu->engine, "passive");
	assert_verdict(VERDICT_INCONCLUSIVE, "nothing ran on CPU 3");
	result.noise.workload.pid = 7;
	assert_verdict(VERDICT_INCONCLUSIVE, "the process never ran");
	cpu->passive.busy_ns = 1;
	assert_verdict(VERDICT_PASS, "");
	result.noise.workload.has_ended = true;
	assert_verdict(VERDICT_INCONCLUSIVE, "the process ended before the time was up");
	verdict_judge(&result, (struct verdict_limits){ LIMIT_NS }, false);
	assert_int_equal(result.verdict, VERDICT_PASS);
	cpu->passive.thread_changes = 1;
	assert_verdict(
		VERDICT_INCONCLUSIVE,
		"the busiest thread of CPU 3 changed; name the process that matters with -p");
}

static enum result_verdict verdict_on_stalls(void)
{
	verdict_judge(&result, (struct verdict_limits){ .max_stall_ns = 10 * LIMIT_NS }, true);
	return result.verdict;
}

TEST(only_a_certain_stall_fails_and_any_doubt_keeps_a_run_from_passing)
{
	struct noise_workload *workload = &result.noise.workload;
	struct stall_summary *stalls =
		&ARRAY_PUSH(workload->threads, workload->thread_count)->stalls;

	assert_int_equal(verdict_on_stalls(), VERDICT_INCONCLUSIVE);
	workload->sight.are_followed = true;
	ARRAY_PUSH(stalls->worst, stalls->worst_count);
	stalls->max_ns = stalls->certain_max_ns = 10 * LIMIT_NS;
	assert_int_equal(verdict_on_stalls(), VERDICT_PASS);

	uint64_t *const doubts[] = { &stalls->max_ns, &workload->sight.longest_unclassified_ns,
				     &workload->longest_wait_ns };
	workload->sight.lacks_first_sleeps = true;
	FOR_EACH(doubt, doubts, ARRAY_SIZE(doubts)) {
		**doubt = 10 * LIMIT_NS + 1;
		assert_int_equal(verdict_on_stalls(), VERDICT_INCONCLUSIVE);
		**doubt = 10 * LIMIT_NS;
	}
	stalls->certain_max_ns++;
	assert_int_equal(verdict_on_stalls(), VERDICT_FAIL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_longer_gap_fails_even_an_interrupted_run),
		RUN_FRESH(a_watched_threads_wait_counts_like_a_gap),
		RUN_FRESH(unmeasured_time_matters_if_a_longer_gap_fits_into_it),
		RUN_FRESH(only_a_certain_stall_fails_and_any_doubt_keeps_a_run_from_passing),
		RUN_FRESH(each_hole_in_a_run_is_a_reason),
		RUN_FRESH(passive_mode_needs_a_workload_that_ran_throughout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
