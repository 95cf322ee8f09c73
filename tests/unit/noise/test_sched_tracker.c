/* The passive engine's gaps, from made-up events of two CPUs. */

#include "stream.h"

#include "noise/engines/passive/sched_tracker.h"

#define WORK 10
#define TWIN 11
#define OTHER 20
#define START 1000000
#define END 100000000

static struct {
	struct noise_result result;
	struct cpu_queues queues;
	struct sched_tracker *tracker;
	pid_t running[2];
	pid_t member; /* of the group, as its events show it */
} rig;

static void begin_with(bool follows_process)
{
	rig = (__typeof__(rig)){ 0 };
	for (int i = 0; i < 2; i++)
		*ARRAY_PUSH(rig.result.cpus, rig.result.cpu_count) =
			(struct noise_cpu){ i, "passive" };
	assert_int_equal(cpu_queues_init(&rig.queues, &rig.result, "passive", NULL), 0);
	rig.tracker = sched_tracker_new(&rig.queues, &rig.result, 1000);
	if (follows_process) {
		sched_tracker_add_process(rig.tracker, WORK);
		sched_tracker_add_thread(rig.tracker, &(struct trace_task){ { WORK, WORK, WORK } },
					 0);
		sched_tracker_add_thread(rig.tracker, &(struct trace_task){ { TWIN, WORK, TWIN } },
					 0);
	}
	sched_tracker_set_window(rig.tracker, &(struct noise_window){ START, END });
	FOR_EACH(queue, rig.queues.queues, 2)
		cpu_queues_mark(&rig.queues, queue, TRACE_RUN_START, START);
}

#define begin() begin_with(true)

static void feed(int cpu, uint64_t us, enum trace_event_type type, struct cause_id cause,
		 enum trace_task_state state)
{
	struct trace_event event = event_of(type, START + us * 1000, rig.running[cpu], cause);

	event.state = state;
	event.cpu = cpu;
	sched_tracker_feed(rig.tracker, &event);
	if (type == TRACE_SWITCH)
		rig.running[cpu] = cause.task.host_tid;
}

#define SWITCH(cpu, us, to, state) feed(cpu, us, TRACE_SWITCH, thread(to), state)
#define WAKE(cpu, us, whom) feed(cpu, us, TRACE_WAKEUP, thread(whom), 0)

static const struct noise_cpu *finish(void)
{
	sched_tracker_advance(rig.tracker, END + START);
	cpu_queues_flush(&rig.queues, END);
	sched_tracker_finish(rig.tracker);
	FOR_EACH(queue, rig.queues.queues, 2) {
		assert_int_equal(attribution_finish(queue->attribution, END), 0);
		assert_adds_up(queue->result);
	}
	return rig.result.cpus;
}

static int clear(void **state)
{
	(void)state;
	sched_tracker_free(rig.tracker);
	cpu_queues_free(&rig.queues);
	noise_result_free(&rig.result);
	return 0;
}

static void sleep_is_no_gap_but_waiting_after_it_is(void **state)
{
	(void)state;
	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 100, OTHER, TASK_BLOCKED);
	WAKE(0, 5000, WORK);
	SWITCH(0, 5300, WORK, TASK_PREEMPTED);
	SWITCH(0, 5400, IDLE, TASK_BLOCKED);
	WAKE(0, 9000, WORK);
	SWITCH(0, 9020, WORK, TASK_PREEMPTED);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->count, 1);
	assert_int_equal(find_cause(cpu, "t20")->total_ns, 300000);
	assert_int_equal(rig.result.workload.threads->wakeups, 2);
	assert_int_equal(rig.result.workload.threads->wakeup_ns, 320000);
}

static void two_waiters_count_once_and_a_move_takes_the_wait_along(void **state)
{
	(void)state;
	begin();
	SWITCH(0, 10, OTHER, TASK_PREEMPTED);
	SWITCH(1, 10, OTHER + 1, TASK_PREEMPTED);
	WAKE(0, 100, WORK);
	WAKE(0, 200, TWIN);
	feed(1, 300, TRACE_MIGRATE, thread(TWIN), 0);
	SWITCH(0, 600, WORK, TASK_PREEMPTED);
	SWITCH(1, 1000, TWIN, TASK_PREEMPTED);

	const struct noise_cpu *cpus = finish();
	assert_int_equal(cpus[0].noise_ns, 500000);
	assert_int_equal(cpus[1].noise_ns, 700000);
	assert_int_equal(rig.result.workload.longest_wait_ns, 800000);
}

static void an_idle_cpu_with_a_preempted_thread_is_throttling(void **state)
{
	(void)state;
	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 1000, IDLE, TASK_PREEMPTED);
	SWITCH(0, 71000, WORK, TASK_PREEMPTED);
	assert_int_equal(find_cause(finish(), "throttle")->total_ns, 70000000);
}

static void time_with_lost_events_is_not_measured(void **state)
{
	(void)state;
	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	feed(0, 1000, TRACE_LOST_BEGIN, thread(0), 0);
	feed(0, 6000, TRACE_LOST_END, thread(0), 0);
	feed(0, 7000, TRACE_RUNNABLE, thread(WORK), 0);
	feed(0, 51000, TRACE_FUNCTION, thread(0), 0);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->runtime_ns, END - START - 50000000);
	assert_true(cpu->caveat[0] && !cpu->count && !rig.result.workload.longest_wait_ns);
}

static void a_watched_thread_that_mostly_sleeps_is_not_replaced_by_its_disturber(void **state)
{
	(void)state;
	begin_with(false);
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 2000, IDLE, TASK_BLOCKED);
	SWITCH(0, 3000, OTHER, TASK_PREEMPTED);
	sched_tracker_advance(rig.tracker, START + 20000000);
	WAKE(0, 30000, WORK);
	SWITCH(0, 90000, WORK, TASK_BLOCKED);
	assert_int_equal(find_cause(finish(), "t20")->total_ns, 60000000);
}

static void a_slow_wake_up_is_a_gap_if_it_breaks_the_limit(void **state)
{
	(void)state;
	begin();
	sched_tracker_set_limit(rig.tracker, 25000);
	SWITCH(0, 10, IDLE, TASK_BLOCKED);
	WAKE(0, 100, WORK);
	SWITCH(0, 130, WORK, TASK_PREEMPTED);
	assert_int_equal(finish()->max_ns, 30000);
}

static void a_thread_that_was_found_outside_after_a_loss_may_pass_through(void **state)
{
	struct trace_event away = event_of(TRACE_MIGRATE, START + 900000, OTHER, thread(WORK));

	(void)state;
	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	feed(0, 500, TRACE_LOST_BEGIN, thread(0), 0);
	feed(0, 600, TRACE_LOST_END, thread(0), 0);
	sched_tracker_add_thread(rig.tracker, &(struct trace_task){ { WORK, WORK, WORK } }, 7);
	away.cpu = TRACE_NO_CPU;
	sched_tracker_feed(rig.tracker, &away);
	assert_contains(finish()->caveat, "events were lost");
}

static bool is_member(UNUSED void *context, const struct trace_task *task)
{
	return task->ids.tid == rig.member;
}

static void begin_group(void)
{
	begin_with(false);
	sched_tracker_follow_group(rig.tracker, is_member, NULL);
}

static void join(uint64_t us, pid_t tid)
{
	sched_tracker_advance(rig.tracker, START + us * 1000);
	sched_tracker_add_thread(rig.tracker, &(struct trace_task){ { tid, tid, tid } }, 0);
}

static void a_thread_that_joins_while_preempted_waits_from_then_on(void **state)
{
	(void)state;
	begin_group();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 100, OTHER, TASK_PREEMPTED);
	join(1000, WORK);
	SWITCH(0, 5000, WORK, TASK_PREEMPTED);
	assert_int_equal(find_cause(finish(), "t20")->total_ns, 4000000);
	assert_int_equal(rig.result.workload.longest_wait_ns, 4000000);
}

static void a_thread_that_joins_while_running_or_asleep_has_not_waited(void **state)
{
	(void)state;
	begin_group();
	SWITCH(0, 10, TWIN, TASK_PREEMPTED);
	WAKE(0, 20, TWIN);
	WAKE(0, 30, WORK);
	SWITCH(0, 900, WORK, TASK_BLOCKED);
	join(1000, TWIN);
	join(1000, WORK);
	feed(0, 2000, TRACE_RUNNABLE, thread(WORK), 0);
	SWITCH(0, 5000, IDLE, TASK_BLOCKED);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->passive.busy_ns, 4000000);
	assert_true(!cpu->count && !rig.result.workload.longest_wait_ns);
}

/* From Linux 6.12 on, a sleeping thread may stay on a run queue, and be moved to another. */
static void a_thread_that_migrated_in_its_sleep_does_not_wait_when_it_joins(void **state)
{
	(void)state;
	begin_group();
	SWITCH(0, 10, OTHER, TASK_PREEMPTED);
	feed(0, 100, TRACE_MIGRATE, thread(WORK), 0);
	join(1000, WORK);
	assert_int_equal(finish()->noise_ns, 0);
	assert_int_equal(rig.result.workload.longest_wait_ns, 0);
}

static void the_first_wait_of_a_member_that_no_listing_showed_counts(void **state)
{
	(void)state;
	begin_group();
	rig.member = WORK;
	SWITCH(0, 10, OTHER, TASK_PREEMPTED);
	WAKE(0, 100, WORK);
	SWITCH(0, 3100, WORK, TASK_PREEMPTED);
	SWITCH(0, 3200, OTHER, TASK_ENDED);
	finish();
	assert_int_equal(rig.result.workload.longest_wait_ns, 3000000);
}

static void a_wait_from_before_a_thread_was_a_member_does_not_count(void **state)
{
	(void)state;
	begin_group();
	SWITCH(0, 10, OTHER, TASK_PREEMPTED);
	WAKE(0, 100, WORK);
	SWITCH(0, 3100, WORK, TASK_PREEMPTED);
	feed(0, 4000, TRACE_FUNCTION, thread(0), 0);
	rig.member = WORK;
	feed(0, 9000, TRACE_FUNCTION, thread(0), 0);
	assert_int_equal(finish()->passive.busy_ns, END - START - 9000000);
	assert_int_equal(rig.result.workload.longest_wait_ns, 0);
}

static enum sched_tracker_fate leave(UNUSED void *context, UNUSED struct noise_thread *thread)
{
	return SCHED_TRACKER_HAS_LEFT;
}

static void the_wait_of_a_thread_that_leaves_ends_there(void **state)
{
	(void)state;
	begin_group();
	join(0, WORK);
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 1000, OTHER, TASK_PREEMPTED);
	sched_tracker_advance(rig.tracker, START + 3000000);
	sched_tracker_visit(rig.tracker, START + 3000000, leave, NULL);
	SWITCH(0, 9000, WORK, TASK_PREEMPTED);
	assert_int_equal(finish()->noise_ns, 2000000);
	assert_false(rig.result.workload.threads->has_ended);
}

static enum sched_tracker_fate has_exited(UNUSED void *context, struct noise_thread *thread)
{
	return thread->ids.host_tid == WORK ? SCHED_TRACKER_HAS_EXITED : SCHED_TRACKER_STAYS;
}

TEST(a_thread_that_is_gone_before_its_last_events_have_come_has_one_row)
{
	size_t rows = 0;

	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	SWITCH(0, 100, IDLE, TASK_BLOCKED);
	sched_tracker_visit(rig.tracker, START + 9000000, has_exited, NULL);
	WAKE(0, 5000, WORK);
	SWITCH(0, 5010, WORK, TASK_PREEMPTED);
	SWITCH(0, 5100, IDLE, TASK_BLOCKED);
	sched_tracker_advance(rig.tracker, START + 9000000);
	sched_tracker_visit(rig.tracker, START + 19000000, has_exited, NULL);
	assert_int_equal(sched_tracker_thread_count(rig.tracker), 1);
	finish();
	FOR_EACH(row, rig.result.workload.threads, rig.result.workload.thread_count)
		if (row->ids.host_tid == WORK) {
			rows++;
			assert_true(row->has_ended && row->run_ns == 180000);
		}
	assert_int_equal(rows, 1);
}

static void samples_and_raised_softirqs_interrupt_nobody(void **state)
{
	(void)state;
	begin();
	SWITCH(0, 10, WORK, TASK_PREEMPTED);
	feed(0, 100, TRACE_SOFTIRQ_RAISE, named(CAUSE_SOFTIRQ, "TIMER"), 0);
	feed(0, 200, TRACE_SAMPLE, thread(0), 0);
	feed(0, 300, TRACE_TICK_STOP, thread(0), 0);

	const struct noise_cpu *cpu = finish();
	assert_true(!cpu->count && cpu->passive.busy_ns == END - START - 10000);
}

/* Against a model that knows at each moment who runs and who waits. */
static void a_random_schedule_gives_the_modelled_noise(void **state)
{
	static const pid_t all[] = { WORK, TWIN, OTHER, OTHER + 1 };

	for (unsigned seed = 1; seed <= 50; seed++) {
		bool wants[ARRAY_SIZE(all)] = { [2] = true, [3] = true };
		uint64_t us = 10, expected_us = 0;
		unsigned random = seed;
		size_t running = 2;

		begin();
		SWITCH(0, us, all[running], TASK_PREEMPTED);
		for (int step = 0; step < 400; step++) {
			size_t next = rand_r(&random) % ARRAY_SIZE(all);
			uint64_t span_us = 20 + rand_r(&random) % 100;

			expected_us += (wants[0] && running != 0) || (wants[1] && running != 1)
					       ? span_us
					       : 0;
			us += span_us;
			if (!wants[next]) {
				WAKE(0, us, all[next]);
				wants[next] = true;
			} else if (next != running) {
				wants[running] = running > 1 || rand_r(&random) % 2;
				SWITCH(0, us, all[next],
				       wants[running] ? TASK_PREEMPTED : TASK_BLOCKED);
				running = next;
			}
		}
		if ((wants[0] && running != 0) || (wants[1] && running != 1))
			expected_us += (END - START) / 1000 - us;
		assert_int_equal(finish()->noise_ns, expected_us * 1000);
		clear(state);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(sleep_is_no_gap_but_waiting_after_it_is, clear),
		cmocka_unit_test_teardown(two_waiters_count_once_and_a_move_takes_the_wait_along,
					  clear),
		cmocka_unit_test_teardown(an_idle_cpu_with_a_preempted_thread_is_throttling, clear),
		cmocka_unit_test_teardown(time_with_lost_events_is_not_measured, clear),
		cmocka_unit_test_teardown(
			a_watched_thread_that_mostly_sleeps_is_not_replaced_by_its_disturber,
			clear),
		cmocka_unit_test_teardown(a_slow_wake_up_is_a_gap_if_it_breaks_the_limit, clear),
		cmocka_unit_test_teardown(
			a_thread_that_was_found_outside_after_a_loss_may_pass_through, clear),
		cmocka_unit_test_teardown(a_thread_that_joins_while_preempted_waits_from_then_on,
					  clear),
		cmocka_unit_test_teardown(
			a_thread_that_joins_while_running_or_asleep_has_not_waited, clear),
		cmocka_unit_test_teardown(
			a_thread_that_migrated_in_its_sleep_does_not_wait_when_it_joins, clear),
		cmocka_unit_test_teardown(the_first_wait_of_a_member_that_no_listing_showed_counts,
					  clear),
		cmocka_unit_test_teardown(a_wait_from_before_a_thread_was_a_member_does_not_count,
					  clear),
		cmocka_unit_test_teardown(the_wait_of_a_thread_that_leaves_ends_there, clear),
		cmocka_unit_test_teardown(
			a_thread_that_is_gone_before_its_last_events_have_come_has_one_row, clear),
		cmocka_unit_test_teardown(samples_and_raised_softirqs_interrupt_nobody, clear),
		cmocka_unit_test(a_random_schedule_gives_the_modelled_noise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
