/* Streams written by hand. */

#include "steps.h"

TEST(an_interrupt_owns_its_entry_and_exit)
{
	tick(5000, 7500, 2500);
	finish();
	assert_cause("local_timer", 1, 15000);
	assert_int_equal(cpu.causes.count, 1);
}

TEST(a_stall_that_ends_in_a_tick_is_unexplained)
{
	for (int i = 0; i < 20; i++)
		tick(5000, 7500, 2500);
	tick(200000 + 5000, 7500, 2500);
	finish();
	assert_cause("local_timer", 21, 21 * 15000);
	assert_cause("unexplained", 1, 200000);
	assert_int_equal(cpu.worst[0].chain[0].id.kind, CAUSE_UNEXPLAINED);
}

TEST(stalls_before_every_tick_are_not_learnt_from)
{
	for (int i = 0; i < 50; i++)
		tick(200000, 7500, 0);
	finish();
	assert_cause("unexplained", 50, 50 * 200000);
}

TEST(the_bound_is_learnt_from_a_quick_machine)
{
	for (int i = 0; i < 20; i++)
		tick(300, 1000, 200);
	tick(10000 + 300, 1000, 200);
	finish();
	assert_cause("unexplained", 1, 10000);
}

TEST(a_preempted_softirq_goes_on_with_its_thread)
{
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	switch_to(0, 1, TASK_PREEMPTED);
	enter(100, NET_RX);
	switch_to(2000, 2, TASK_PREEMPTED);
	switch_to(30000, 1, TASK_BLOCKED);
	leave(4000, NET_RX);
	switch_to(500, PROBE, TASK_BLOCKED);
	MARK(0, TRACE_GAP_END);
	finish();
	assert_cause("NET_RX", 1, 6000);
	assert_cause("t1", 1, 600);
	assert_cause("t2", 1, 30000);
}

TEST(idling_is_throttling_only_while_runnable)
{
	visit(IDLE, 50000, TASK_PREEMPTED, "swapper");
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	switch_to(0, IDLE, TASK_BLOCKED);
	switch_to(70000, PROBE, TASK_PREEMPTED);
	MARK(0, TRACE_GAP_END);
	finish();
	assert_cause("throttle", 1, 51000);
	assert_cause("unknown", 1, 70000);
}

TEST(the_waker_is_the_thread_not_the_ipi_that_it_sent)
{
	struct cause_id by_waker = thread(7);

	STR_COPY(by_waker.name, "waker");
	STEP(NS_PER_MS, TRACE_WAKING, by_waker, (void)0);
	STEP(100, TRACE_IPI_SENT, by_waker, e.channel = IPI_CALL);
	MARK(100, TRACE_GAP_BEGIN);
	enter(500, CALL);
	STEP(100, TRACE_FUNCTION, CALL, e.function = 0xabc, e.scope = FUNCTION_OF_IPI);
	STEP(100, TRACE_WAKEUP, thread(7), e.is_local = true);
	leave(100, CALL);
	switch_to(100, 7, TASK_PREEMPTED);
	switch_to(9000, PROBE, TASK_BLOCKED);
	MARK(100, TRACE_GAP_END);
	finish();

	const struct cause *ipi = find_cause(&cpu, "call_function_single");
	assert_string_equal(cause_top_detail(find_cause(&cpu, "t7"), RELATION_WOKEN_BY)->name,
			    "waker");
	assert_string_equal(cause_top_detail(ipi, RELATION_SENT_BY)->name, "waker");
	assert_int_equal(cause_top_detail(ipi, RELATION_FUNCTION)->address, 0xabc);
	assert_int_equal(cause_top_detail(ipi, RELATION_FUNCTION)->total_ns, 800);
}

TEST(a_reused_number_is_another_thread)
{
	visit(5, 9000, TASK_ENDED, "first");
	visit(5, 4000, TASK_BLOCKED, "second");
	finish();
	assert_cause("first", 1, 10000);
	assert_cause("second", 1, 5000);
}

TEST(short_lived_threads_are_summed_and_the_table_is_capped)
{
	for (int i = 0; i < 1000; i++) {
		visit(1000 + i, 1000, TASK_ENDED, "cc1");
		visit(5000 + i, 1000 + i, TASK_BLOCKED, thread(5000 + i).name);
		visit(7, 9000, TASK_BLOCKED, "steady");
	}
	finish();
	assert_true(cpu.causes.count <= CAUSE_LIMIT);
	assert_cause("steady", 1000, 1000 * 10000);
	assert_cause("cc1", 1000, 1000 * 2000);
	assert_int_equal(find_cause(&cpu, "cc1")->threads, 1000);
	assert_int_equal(find_cause(&cpu, "cc1")->id.task.tid, 0);
	assert_true(find_cause(&cpu, "other")->count >= 1000 - CAUSE_LIMIT);
}

TEST(a_long_chain_still_adds_up)
{
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	for (int i = 1; i <= 60; i++)
		switch_to(i == 51 ? 1000000 : 1000 + i, i, TASK_PREEMPTED);
	switch_to(1000, PROBE, TASK_BLOCKED);
	MARK(0, TRACE_GAP_END);
	finish();
	assert_int_equal(cpu.worst[0].chain_count, NOISE_CHAIN_LIMIT);

	bool names_the_longest = false;
	FOR_EACH(link, cpu.worst[0].chain, NOISE_CHAIN_LIMIT)
		names_the_longest |= str_equal(link->id.name, "t50");
	assert_true(names_the_longest);
}

TEST(a_period_counts_entries_that_made_no_gap)
{
	enter(NS_PER_MS, TICK);
	leave(100, TICK);
	tick(500, 1000, 500);
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	MARK(3000, TRACE_GAP_END);
	visit(7, 1000, TASK_BLOCKED, "t7");
	finish();
	assert_true(period.has_counts);
	assert_int_equal(period.irqs, 2);
	assert_int_equal(period.threads, 1);
	assert_int_equal(period.hardware, 1);
	assert_int_equal(period.noise_ns, 7000);
	assert_int_equal(period.runtime_ns, cpu.runtime_ns);
}

TEST(any_stream_at_all_adds_up)
{
	const struct cause_id causes[] = { TICK, NET_RX, CALL, named(CAUSE_NMI, "nmi") };
	uint64_t seed = 4;

	for (int i = 0; i < 200000; i++) {
		enum trace_event_type type =
			random_between(&seed, TRACE_MEASURE_ON, TRACE_IPI_SENT);
		bool is_thread =
			type == TRACE_SWITCH || type == TRACE_WAKING || type == TRACE_WAKEUP;
		struct cause_id cause = is_thread ? thread((pid_t)random_between(&seed, 0, 4) * 50)
						  : causes[random_between(&seed, 0, 3)];

		running = (pid_t)random_between(&seed, 0, 4) * 50;
		STEP(random_between(&seed, 1, 1ULL << random_between(&seed, 1, 18)), type, cause,
		     e.state = random_between(&seed, 0, 3) * (type != TRACE_GAP_BEGIN),
		     e.has_no_exit = i % 9 == 0, e.is_local = i % 2, e.function = i % 5);
	}
	finish();
	assert_true(cpu.count > 1000);
}

/* A run of a thread of process 7. */
static void visit_from_pool(pid_t tid, const char *name, bool is_workload)
{
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	STEP(0, TRACE_SWITCH, thread(tid), STR_COPY(e.cause.name, name),
	     e.cause.is_workload = is_workload);
	running = tid;
	STEP(2000, TRACE_SWITCH, thread(PROBE), e.state = TASK_BLOCKED, e.task.ids.pid = 7,
	     e.task.is_workload = is_workload, STR_COPY(e.task.name, name));
	running = PROBE;
	MARK(0, TRACE_GAP_END);
}

TEST(a_pool_is_one_cause_with_each_thread_counted_once)
{
	char name[TASK_NAME_SIZE];

	for (int round = 0; round < 3; round++)
		for (pid_t tid = 1000; tid < 6000; tid++) {
			STR_FORMAT(name, "worker-%d", tid);
			visit_from_pool(tid, name, true);
		}
	visit_from_pool(999, "logger", true);
	finish();

	const struct cause *pool = find_cause(&cpu, "worker-*");
	assert_int_equal(cpu.causes.count, 2);
	assert_true(pool->id.is_workload && !pool->has_ended);
	assert_int_equal(pool->threads, 5000);
	assert_int_equal(pool->count, 15000);
	assert_int_equal(pool->total_ns, 15000 * 2000);
}

TEST(the_workloads_own_time_stays_its_own_past_the_limit)
{
	uint64_t own_ns = 0;

	for (int i = 0; i < 600; i++) {
		const char name[] = { (char)('a' + i % 26), (char)('a' + i / 26), '\0' };

		visit_from_pool(1000 + i, name, i % 3);
	}
	finish();
	FOR_EACH(cause, cpu.causes.causes, cpu.causes.count)
		own_ns += cause->id.is_workload ? cause->total_ns : 0;
	assert_int_equal(own_ns, 400 * 2000);
}

TEST(the_handlers_of_one_nmi_count_once)
{
	const struct cause_id nmi = named(CAUSE_NMI, "nmi");

	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	/* Two NMIs, the second straight after the first, with three handlers each. */
	for (uint64_t handler = 0; handler < 6; handler++) {
		STEP(0, TRACE_ENTER, nmi, e.function = 0x100 + handler % 3);
		leave(1000, nmi);
	}
	MARK(0, TRACE_GAP_END);
	finish();
	assert_int_equal(period.nmis, 2);
	assert_int_equal(find_cause(&cpu, "nmi")->count, 2);
	assert_int_equal(find_cause(&cpu, "nmi")->max_ns, 3000);
}

TEST(a_gap_has_the_time_of_day_of_its_own_moment)
{
	attribution_set_wall_clock(attribution, 100 * NS_PER_S);
	tick(0, 5000, 0);
	attribution_set_wall_clock(attribution, 3700 * NS_PER_S);
	tick(0, 4000, 0);
	finish();
	assert_int_equal(cpu.worst[1].unix_ns - cpu.worst[0].unix_ns,
			 3600 * NS_PER_S + cpu.worst[1].at_ns - cpu.worst[0].at_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(an_interrupt_owns_its_entry_and_exit),
		RUN_FRESH(a_stall_that_ends_in_a_tick_is_unexplained),
		RUN_FRESH(stalls_before_every_tick_are_not_learnt_from),
		RUN_FRESH(the_bound_is_learnt_from_a_quick_machine),
		RUN_FRESH(a_preempted_softirq_goes_on_with_its_thread),
		RUN_FRESH(idling_is_throttling_only_while_runnable),
		RUN_FRESH(the_waker_is_the_thread_not_the_ipi_that_it_sent),
		RUN_FRESH(a_reused_number_is_another_thread),
		RUN_FRESH(a_pool_is_one_cause_with_each_thread_counted_once),
		RUN_FRESH(the_workloads_own_time_stays_its_own_past_the_limit),
		RUN_FRESH(the_handlers_of_one_nmi_count_once),
		RUN_FRESH(a_gap_has_the_time_of_day_of_its_own_moment),
		RUN_FRESH(short_lived_threads_are_summed_and_the_table_is_capped),
		RUN_FRESH(a_long_chain_still_adds_up),
		RUN_FRESH(a_period_counts_entries_that_made_no_gap),
		RUN_FRESH(any_stream_at_all_adds_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
