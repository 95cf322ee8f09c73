/* What survives saving a result and reading it back. */
#include "result/file.h"
#include "results.h"

static struct result reread(const struct result *result)
{
	AUTO_BUF struct buf text = { 0 };
	struct result copy;
	struct error err;

	assert_int_equal(result_to_json(result, &text), 0);
	assert_int_equal(result_from_json(&text, &copy, &err), 0);
	return copy;
}

TEST(words_from_a_later_release_are_kept)
{
	AUTO_RESULT struct result result = { .verdict = VERDICT_UNRECOGNISED,
					     .unrecognised_verdict = "flaky" };
	struct cause_id id = { CAUSE_UNRECOGNISED, .name = "nvme", .unrecognised_kind = "io_wait" };
	struct cause *cause = add_cause(add_cpu(&result, 0, 1000), id, 10);

	cause_add_detail(cause, &(struct cause_detail){ .relation = RELATION_UNRECOGNISED,
							.unrecognised_relation = "blocked_by" });

	AUTO_RESULT struct result copy = reread(&result);
	cause = copy.noise.cpus->causes.causes;
	assert_int_equal(copy.verdict, VERDICT_UNRECOGNISED);
	assert_string_equal(result_verdict_name(&copy), "flaky");
	assert_true(cause_id_equal(&cause->id, &id));
	assert_int_equal(cause->details->relation, RELATION_UNRECOGNISED);
	assert_string_equal(cause->details->unrecognised_relation, "blocked_by");
	assert_int_equal(copy.unrecognised.count, 3);
}

TEST(each_step_keeps_its_leader)
{
	AUTO_RESULT struct result result = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, NS_PER_S);
	const struct cause_id leaders[] = {
		thread_id("bash", 1), { 0 },
		thread_id("bash", 2), thread_id("bash", 1),
		thread_id("grep", 1), cause_id_of_kind(CAUSE_UNEXPLAINED),
	};

	FOR_EACH(leader, leaders, ARRAY_SIZE(leaders))
		add_step(cpu, 5, *leader);

	AUTO_RESULT struct result copy = reread(&result);
	for (size_t i = 0; i < ARRAY_SIZE(leaders); i++) {
		const struct cause_id *leader = &copy.noise.cpus->timeline[i].leader;

		assert_true(cause_id_equal(leader, &leaders[i]));
		assert_string_equal(leader->name, leaders[i].name);
	}
}

static void add_worst_gap(struct noise_cpu *cpu, uint64_t at_ns, uint64_t duration_ns,
			  struct cause_id id)
{
	struct noise_link link = { .id = id, .duration_ns = duration_ns };
	const struct noise_gap gap = { at_ns, duration_ns, &link, 1 };
	struct noise_gap *slot = ARRAY_PUSH(cpu->worst, cpu->worst_count);

	assert_non_null(slot);
	assert_int_equal(noise_gap_duplicate(slot, &gap), 0);
}

TEST(without_stored_leaders_only_a_steps_longest_gap_names_one)
{
	AUTO_RESULT struct result result = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, NS_PER_S);

	for (int i = 0; i < 3; i++)
		add_step(cpu, 50, (struct cause_id){ 0 });
	add_worst_gap(cpu, NS_PER_MS - 1, 50, thread_id("longest", 1));
	add_worst_gap(cpu, NS_PER_MS, 49, thread_id("shorter", 2));
	add_worst_gap(cpu, 2 * NS_PER_MS, 50, cause_id_of_kind(CAUSE_OTHER));
	add_worst_gap(cpu, 3 * NS_PER_MS, 50, thread_id("beyond", 3));

	AUTO_RESULT struct result copy = reread(&result);
	assert_string_equal(copy.noise.cpus->timeline[0].leader.name, "longest");
	assert_string_equal(copy.noise.cpus->timeline[1].leader.name, "");
	assert_string_equal(copy.noise.cpus->timeline[2].leader.name, "");
}

TEST(a_refused_file_leaves_the_output_alone)
{
	AUTO_RESULT struct result result = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct result out = { .max_gap_ns = 7 };
	struct error err;

	add_cpu(&result, 0, 1000)->noise_ns = 1;
	assert_int_equal(result_to_json(&result, &text), 0);
	assert_int_equal(result_from_json(&text, &out, &err), -EINVAL);
	assert_contains(err.text, "do not add up");
	assert_int_equal(out.max_gap_ns, 7);
	assert_null(out.noise.cpus);
}

static void assert_refused(const struct result *result, const char *reason)
{
	AUTO_BUF struct buf text = { 0 };
	struct result out;
	struct error err;

	assert_int_equal(result_to_json(result, &text), 0);
	assert_int_equal(result_from_json(&text, &out, &err), -EINVAL);
	assert_contains(err.text, reason);
}

TEST(stacks_are_kept_and_their_indexes_are_checked)
{
	AUTO_RESULT struct result result = { 0 };
	struct noise_cpu *cpu = add_cpu(&result, 0, NS_PER_S);
	struct cause *cause = add_cause(cpu, thread_id("burner", 1), 50);
	struct frames *listed = ARRAY_PUSH(result.noise.gap_stacks, result.noise.gap_stack_count);

	cause_add_stack(cause, &(struct cause_stack){ RELATION_QUEUED_BY, "queuer", "work" });
	assert_int_equal(frames_add(&cause->stacks->frames, "queue_work_on"), 0);
	assert_int_equal(frames_add(listed, "burn"), 0);
	add_worst_gap(cpu, 0, 50, cause->id);
	cpu->worst->chain->stack = cause->stacks->frames.kernel_count = 1;

	AUTO_RESULT struct result copy = reread(&result);
	const struct noise_cpu *read = copy.noise.cpus;
	assert_true(frames_equal(
		&cause_top_stack(read->causes.causes, RELATION_QUEUED_BY, "work")->frames,
		&cause->stacks->frames));
	assert_true(frames_equal(noise_result_gap_stack(&copy.noise, read->worst->chain->stack),
				 listed));

	cpu->worst->chain->origin_stack = 2;
	assert_refused(&result, "\"gap_stacks\" lacks");
	cause->stacks->frames.kernel_count = 2;
	assert_refused(&result, "a stack of CPU 0 has more kernel frames");
	listed->kernel_count = 2;
	assert_refused(&result, "\"gap_stacks\" has more kernel frames");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(words_from_a_later_release_are_kept),
		RUN(each_step_keeps_its_leader),
		RUN(without_stored_leaders_only_a_steps_longest_gap_names_one),
		RUN(a_refused_file_leaves_the_output_alone),
		RUN(stacks_are_kept_and_their_indexes_are_checked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
