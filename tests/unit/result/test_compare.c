/* Matching two results. */
#include "result/compare.h"
#include "results.h"

static struct compare compare_of(const struct result *before, const struct result *after)
{
	struct compare compare;
	struct error err;

	assert_int_equal(compare_results(before, after, &compare, &err), 0);
	return compare;
}

static void assert_rates(const struct compare_cause *cause, const char *name, uint64_t before_ns,
			 uint64_t after_ns)
{
	assert_string_equal(cause->id.name, name);
	assert_int_equal((uint64_t)cause->ns_per_s[COMPARE_BEFORE], before_ns);
	assert_int_equal((uint64_t)cause->ns_per_s[COMPARE_AFTER], after_ns);
}

TEST(causes_are_matched_across_a_restart_and_compared_as_rates)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };
	struct noise_cpu *cpu = add_cpu(&before, 1, NS_PER_S);

	add_cause(cpu, thread_id("steady", 10), 900);
	add_cause(cpu, thread_id("gone", 11), 500);
	add_cause(cpu, thread_id("kworker/1:0", 12), 30);
	add_cause(cpu, thread_id("kworker/1:2", 13), 20);
	cpu = add_cpu(&after, 1, 2 * NS_PER_S);
	add_cause(cpu, thread_id("steady", 20), 1800);
	add_cause(cpu, thread_id("kworker/1:1", 21), 300);
	add_cause(cpu, thread_id("kworker/u4:1", 22), 20);

	AUTO_COMPARE struct compare compare = compare_of(&before, &after);
	assert_int_equal(compare.cpus->cause_count, 4);
	assert_rates(&compare.cpus->causes[0], "gone", 500, 0);
	assert_rates(&compare.cpus->causes[1], "kworker", 50, 150);
	assert_rates(&compare.cpus->causes[2], "kworker (unbound)", 0, 10);
	assert_rates(&compare.cpus->causes[3], "steady", 900, 900);
	assert_true(compare.durations_differ);

	struct compare_cause rest = compare_unlisted_causes(compare.cpus, 2);
	assert_rates(&rest, "", 900, 910);
}

TEST(unrecognised_kinds_match_by_their_words)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };
	char same_word[] = "io_wait";
	struct cause_id id = { CAUSE_UNRECOGNISED, .name = "x", .unrecognised_kind = "io_wait" };

	add_cause(add_cpu(&before, 1, NS_PER_S), id, 100);
	id.unrecognised_kind = same_word;
	add_cause(add_cpu(&after, 1, NS_PER_S), id, 100);
	id.unrecognised_kind = "reclaim";
	add_cause(after.noise.cpus, id, 70);

	AUTO_COMPARE struct compare compare = compare_of(&before, &after);
	assert_int_equal(compare.cpus->cause_count, 2);
	assert_string_equal(cause_id_kind_name(&compare.cpus->causes[0].id), "reclaim");
	assert_rates(&compare.cpus->causes[0], "x", 0, 70);
	assert_rates(&compare.cpus->causes[1], "x", 100, 100);
}

TEST(the_cpu_that_changed_most_comes_first_and_unmatched_cpus_are_named)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };
	const uint64_t before_ns[] = { 500, 90, 10, 10 }, after_ns[] = { 490, 10, 30, 10, 10 };

	for (size_t i = 0; i < ARRAY_SIZE(before_ns); i++)
		add_cause(add_cpu(&before, (int)i, 1000), thread_id("a", 1), before_ns[i]);
	for (size_t i = 0; i < ARRAY_SIZE(after_ns); i++)
		add_cause(add_cpu(&after, (int)i, 1000), thread_id("a", 1), after_ns[i]);
	STR_COPY(after.noise.cpus[3].not_measured, "it is offline");
	after.noise.cpus[2].lost_events = 1;

	AUTO_COMPARE struct compare compare = compare_of(&before, &after);
	assert_int_equal(compare.cpu_count, 3);
	assert_int_equal(compare.cpus[0].sides[COMPARE_AFTER]->cpu, 1);
	assert_int_equal(compare.cpus[1].sides[COMPARE_AFTER]->cpu, 2);
	assert_int_equal(compare.runs[COMPARE_BEFORE].others_max_ns, 500);
	assert_int_equal(compare.runs[COMPARE_AFTER].others_max_ns, 490);
	assert_cpus(&compare.runs[COMPARE_BEFORE].only_here, "3");
	assert_cpus(&compare.runs[COMPARE_AFTER].only_here, "4");
	assert_cpus(&compare.runs[COMPARE_AFTER].incomplete, "2");
}

TEST(causes_are_not_compared_with_an_untraced_run)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };

	add_cause(add_cpu(&before, 0, 1000), thread_id("a", 1), 10);
	add_cause(add_cpu(&after, 0, 1000), cause_id_of_kind(CAUSE_UNKNOWN), 10);
	STR_COPY(after.noise.not_traced, "tracing needs root");

	AUTO_COMPARE struct compare compare = compare_of(&before, &after);
	assert_int_equal(compare.cpu_count, 1);
	assert_int_equal(compare.cpus->cause_count, 0);
}

static void add_finding(struct result *result, const char *id, enum result_basis basis)
{
	struct result_finding *finding = ARRAY_PUSH(result->findings, result->finding_count);

	assert_non_null(finding);
	STR_COPY(finding->id, id);
	finding->basis = basis;
}

TEST(a_finding_is_gone_only_if_the_other_run_could_have_made_it)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };

	add_finding(&before, "thread-on-core", BASIS_MEASURED);
	add_finding(&before, "cache-hog", BASIS_CORRELATED);
	add_finding(&before, "throttled", BASIS_MEASURED);
	assert_int_equal(result_add_missing(&before, "power", "no RAPL"), 0);

	AUTO_COMPARE struct compare sighted = compare_of(&before, &after);
	assert_string_equal(sighted.runs[COMPARE_BEFORE].findings, "cache-hog, throttled");

	assert_int_equal(result_add_missing(&after, "cache", "no resctrl"), 0);
	AUTO_COMPARE struct compare blind = compare_of(&before, &after);
	assert_string_equal(blind.runs[COMPARE_BEFORE].findings, "");
}

TEST(conditions_and_boot_options_that_differ_are_listed)
{
	AUTO_RESULT struct result before = { 0 }, after = { 0 };

	STR_COPY(before.host.cmdline, " quiet  isolcpus=1 ro");
	STR_COPY(after.host.cmdline, "ro isolcpus=1-2 nohz_full=1 quiet");
	STR_COPY(after.noise.loop.priority, "f:80");

	AUTO_COMPARE struct compare compare = compare_of(&before, &after);
	assert_string_equal(compare.runs[COMPARE_BEFORE].boot_options, "isolcpus=1");
	assert_string_equal(compare.runs[COMPARE_AFTER].boot_options, "isolcpus=1-2 nohz_full=1");
	assert_int_equal(compare.mismatch_count, 1);
	assert_string_equal(compare.mismatches->what, "priority");
	assert_string_equal(compare.mismatches->values[COMPARE_AFTER], "f:80");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(causes_are_matched_across_a_restart_and_compared_as_rates),
		RUN(unrecognised_kinds_match_by_their_words),
		RUN(the_cpu_that_changed_most_comes_first_and_unmatched_cpus_are_named),
		RUN(causes_are_not_compared_with_an_untraced_run),
		RUN(a_finding_is_gone_only_if_the_other_run_could_have_made_it),
		RUN(conditions_and_boot_options_that_differ_are_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
