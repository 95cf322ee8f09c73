/* The order of CPUs and causes, which every view follows. */
#include "result/rank.h"
#include "results.h"

static struct rank rank_of(const struct result *result)
{
	struct rank rank;
	struct error err;

	assert_int_equal(rank_cpus(&result->noise, &rank, &err), 0);
	return rank;
}

TEST(cpus_are_ordered_by_their_share_and_not_by_their_total)
{
	AUTO_RESULT struct result result = { 0 };

	add_cause(add_cpu(&result, 0, 4000), thread_id("a", 1), 400);
	add_cause(add_cpu(&result, 1, 1000), thread_id("a", 1), 200);
	STR_COPY(add_cpu(&result, 2, 0)->not_measured, "it is offline");
	add_cause(add_cpu(&result, 3, 2000), thread_id("a", 1), 200);

	AUTO_RANK struct rank rank = rank_of(&result);
	assert_int_equal(rank.count, 3);
	assert_int_equal(rank.cpus[0]->cpu, 1);
	assert_int_equal(rank.cpus[1]->cpu, 0);
	assert_int_equal(rank.cpus[2]->cpu, 3);
	assert_int_equal(rank.longest, 1);
}

TEST(the_cpu_with_the_longest_gap_is_always_featured)
{
	AUTO_RESULT struct result result = { 0 };
	char featured[7] = "";

	for (int number = 0; number < 6; number++)
		add_cause(add_cpu(&result, number, 1000), thread_id("a", 1), 100 - number);
	result.noise.cpus[4].max_ns = 500;

	AUTO_RANK struct rank rank = rank_of(&result);
	const struct {
		size_t limit;
		const char *expected;
	} cases[] = { { 1, "....x." }, { 4, "xxx.x." }, { 5, "xxxxx." }, { SIZE_MAX, "xxxxxx" } };
	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		for (size_t place = 0; place < rank.count; place++)
			featured[place] = rank_is_featured(&rank, place, one->limit) ? 'x' : '.';
		assert_string_equal(featured, one->expected);
	}
}

TEST(a_cut_sums_the_small_causes_but_never_hides_unattributed_time)
{
	AUTO_RESULT struct result result = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, 1000);

	add_cause(cpu, thread_id("large", 1), 50);
	add_cause(cpu, thread_id("small", 2), 20);
	add_cause(cpu, cause_id_of_kind(CAUSE_UNEXPLAINED), 10);
	add_cause(cpu, thread_id("tiny", 3), 5);
	add_cause(cpu, cause_id_of_kind(CAUSE_UNKNOWN), 1);

	struct rank_sums rest = rank_unlisted_causes(cpu, 1);
	assert_int_equal(rest.members, 2);
	assert_int_equal(rest.total_ns, 25);
	assert_int_equal(rest.max_ns, 20);
	assert_int_equal(rank_unlisted_causes(cpu, SIZE_MAX).members, 0);
}

TEST(a_parent_and_its_children_lead_as_one)
{
	AUTO_RESULT struct result result = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, 1000);
	const struct cause_parent shell = { { .host_tid = 7 }, "bash" };

	assert_int_equal(rank_leader_of(cpu).total_ns, 0);
	add_cause(cpu, thread_id("backup", 1), 50);
	add_cause(cpu, thread_id("grep", 0), 30)->parent = shell;
	assert_string_equal(rank_leader_of(cpu).cause->id.name, "backup");

	add_cause(cpu, thread_id("bash", 7), 25);
	struct rank_leader leader = rank_leader_of(cpu);
	assert_null(leader.cause);
	assert_string_equal(leader.parent->name, "bash");
	assert_int_equal(leader.total_ns, 55);
}

TEST(the_causes_of_the_longest_gaps_come_first_and_a_renamed_thread_counts_once)
{
	AUTO_RESULT struct result result = { 0 };
	AUTO_RANK_CAUSES struct rank_causes ranked = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, NS_PER_S);
	struct error err;

	add_cause(cpu, cause_id_of_kind(CAUSE_UNEXPLAINED), 9000);
	add_cause(cpu, thread_id("worker", 1), 800);
	add_step(cpu, 10, thread_id("worker", 1));
	add_step(cpu, 0, (struct cause_id){ 0 });
	cpu = add_cpu(&result, 1, NS_PER_S);
	add_step(cpu, 20, thread_id("bash", 2));
	add_step(cpu, 500, thread_id("worker", 2));

	AUTO_RANK struct rank rank = rank_of(&result);
	assert_int_equal(rank_causes(rank.cpus, rank.count, &ranked, &err), 0);
	assert_int_equal(ranked.count, 3);
	assert_string_equal(ranked.causes[0].id->name, "worker");
	assert_int_equal(ranked.causes[0].id->task.host_tid, 2);
	assert_int_equal(ranked.causes[1].id->task.host_tid, 1);
	assert_int_equal(ranked.causes[1].total_ns, 800);
	assert_int_equal(ranked.causes[2].step_ns, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(cpus_are_ordered_by_their_share_and_not_by_their_total),
		RUN(the_cpu_with_the_longest_gap_is_always_featured),
		RUN(a_cut_sums_the_small_causes_but_never_hides_unattributed_time),
		RUN(a_parent_and_its_children_lead_as_one),
		RUN(the_causes_of_the_longest_gaps_come_first_and_a_renamed_thread_counts_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
