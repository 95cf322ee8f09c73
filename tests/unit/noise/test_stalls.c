/* A thread's stalls, from made-up events. Thread 1 runs on CPU 0 from the start. */

#include "stall_rig.h"

#define US 1000ULL
#define OUTSIDER 20

static struct rig rig;

#define RUN_NEXT(cpu, us, next) rig_switch(&rig, cpu, us, next, TASK_PREEMPTED, in_own_code)
#define SLEEP(cpu, us, next, place) rig_switch(&rig, cpu, us, next, TASK_BLOCKED, place)
#define WAKE(cpu, us, tid, target) rig_wake(&rig, cpu, us, tid, target, false)
#define TICK(us, place) rig_tick(&rig, 0, us, place)

static void begin(enum trace_places places)
{
	rig_open(&rig, places);
	RUN_NEXT(0, 0, 1);
}

static int start(UNUSED void **state)
{
	begin(TRACE_PLACES_SAMPLED);
	return 0;
}

static int stop(UNUSED void **state)
{
	rig_close(&rig);
	return 0;
}

static void fault(uint64_t from_us, uint64_t to_us)
{
	rig_mark(&rig, 0, from_us, TRACE_FAULT, in_own_code);
	rig_mark(&rig, 0, to_us, TRACE_MINOR_FAULT_END, in_own_code);
}

static void assert_worst(const struct stall_summary *stalls, enum stall_reason reason,
			 uint64_t at_us, uint64_t duration_us)
{
	assert_true(stalls->worst_count > 0);
	assert_string_equal(stall_reason_names[stalls->worst->reason], stall_reason_names[reason]);
	assert_int_equal(stalls->worst->at_ns, at_us * US);
	assert_int_equal(stalls->worst->duration_ns, duration_us * US);
	assert_int_equal(stalls->max_ns, duration_us * US);
}

TEST(a_lock_wait_lasts_until_the_thread_runs_and_names_its_releaser)
{
	RUN_NEXT(1, 0, 2);
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	WAKE(1, 31000, 1, 0);
	RUN_NEXT(0, 31040, 1);

	const struct stall_summary *stalls = rig_finish(&rig, 40000);
	assert_worst(stalls, STALL_LOCK, 1000, 30040);
	assert_string_equal(stalls->worst->chain->other.id.name, "t2");
	assert_int_equal(stalls->worst->chain->other.cpu, 1);
	assert_false(stalls->worst->chain->is_inversion);
	assert_int_equal(stalls->groups->over_limit_ns, 29040 * US);
	assert_int_equal(stalls->times.own_ns, 9960 * US);
	assert_int_equal(rig.reported, 1);
}

TEST(a_chain_leads_to_whoever_preempted_the_last_holder)
{
	rig.ranks[1] = 19;
	RUN_NEXT(1, 0, 2);
	SLEEP(1, 500, 3, on_futex(PLACE_FUTEX_MUTEX));
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	RUN_NEXT(1, 2000, OUTSIDER);
	SLEEP(1, 20000, 3, in_call(SYS_read, 0));
	WAKE(1, 21000, 2, 1);
	SLEEP(1, 21010, 2, in_call(SYS_read, 0));
	WAKE(1, 22000, 1, 0);
	RUN_NEXT(0, 22000, 1);

	const struct stall *stall = rig_finish(&rig, 30000)->worst;
	assert_int_equal(stall->chain_count, 3);
	assert_true(stall->chain[0].is_inversion);
	assert_string_equal(stall->chain[1].thread.id.name, "t2");
	assert_string_equal(stall->chain[1].other.id.name, "t3");
	assert_int_equal(stall->chain[1].duration_ns, 20000 * US);
	assert_int_equal(stall->chain[2].reason, STALL_PREEMPTED);
	assert_string_equal(stall->chain[2].other.id.name, "t20");
	assert_int_equal(stall->chain[2].duration_ns, 18000 * US);
}

static void wait_twice(bool wakes_another)
{
	RUN_NEXT(1, 0, 3);
	SLEEP(1, 10, 2, in_call(SYS_read, 0));
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	WAKE(1, 3000, 1, 0);
	RUN_NEXT(0, 3000, 1);
	if (wakes_another)
		WAKE(0, 3002, 3, 1);
	SLEEP(0, 3005, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	WAKE(1, 6000, 1, 0);
	RUN_NEXT(0, 6000, 1);
}

TEST(a_lock_that_is_taken_again_before_the_waiter_runs_is_one_stall)
{
	wait_twice(false);
	assert_worst(rig_finish(&rig, 9000), STALL_LOCK, 1000, 5000);
}

TEST(a_waiter_that_has_woken_another_has_had_the_lock)
{
	wait_twice(true);
	assert_worst(rig_finish(&rig, 9000), STALL_LOCK, 3005, 2995);
}

TEST(a_wait_for_work_and_a_quick_wake_up_are_no_stall)
{
	SLEEP(0, 1000, IDLE, in_call(SYS_read, 0));
	rig_wake(&rig, 0, 50000, 1, 0, true);
	RUN_NEXT(0, 50030, 1);
	SLEEP(0, 51000, IDLE, on_futex(PLACE_FUTEX_IDLE));

	const struct stall_summary *stalls = rig_finish(&rig, 100000);
	assert_int_equal(stalls->count, 0);
	assert_int_equal(stalls->times.idle_ns, 98000 * US);
	assert_int_equal(stalls->times.waking_ns, 30 * US);
}

TEST(a_wait_that_never_ends_is_unfinished)
{
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	assert_worst(rig_finish(&rig, 9000), STALL_LOCK, 1000, 8000);
	assert_true(rig.threads[1].stalls.worst->is_unfinished);
}

static void wait_unclearly(uint64_t from_us, uint64_t to_us)
{
	RUN_NEXT(1, 0, 2);
	SLEEP(0, from_us, IDLE, on_futex(PLACE_FUTEX_UNCLEAR));
	WAKE(1, to_us, 1, 0);
	RUN_NEXT(0, to_us, 1);
}

TEST(an_unclear_wait_is_judged_in_a_poller)
{
	wait_unclearly(1000, 31000);
	assert_worst(rig_finish(&rig, 100000), STALL_FUTEX, 1000, 30000);
}

TEST(an_unclear_wait_is_not_judged_in_a_thread_that_sleeps_later)
{
	wait_unclearly(50000, 80000);
	SLEEP(0, 99000, IDLE, in_call(SYS_ppoll, 0));

	const struct stall_summary *stalls = rig_finish(&rig, 100000);
	assert_int_equal(stalls->max_ns + stalls->worst_count + stalls->groups->over_limit, 0);
	assert_true(stalls->groups->is_unjudged);
	assert_int_equal(stalls->groups->max_ns, 30000 * US);
}

TEST(an_unclear_wait_is_not_judged_in_a_thread_that_mostly_waits)
{
	wait_unclearly(1000, 99000);
	assert_int_equal(rig_finish(&rig, 100000)->max_ns, 0);
}

TEST(faults_that_follow_closely_are_one_stall_across_a_short_hold_up)
{
	for (uint64_t us = 1000; us < 11000; us += 4)
		if (us < 9000 || us >= 9100)
			fault(us, us + 2);
	assert_worst(rig_finish(&rig, 20000), STALL_PAGE_FAULT, 1000, 9998);
	assert_int_equal(rig.threads[1].stalls.count, 1);
}

TEST(faults_with_work_between_them_are_not)
{
	for (uint64_t us = 1000; us < 11000; us += 20)
		fault(us, us + 2);
	assert_int_equal(rig_finish(&rig, 20000)->max_ns, 2 * US);
}

TEST(the_unseen_ends_of_interrupts_do_not_split_a_burst_of_faults)
{
	uint64_t us = 1000;

	/* Eight faults take 31 us. An interrupt of 5 us follows, with 8 us unseen on each side. */
	for (int round = 0; round < 100; round++, us += 20) {
		for (int i = 0; i < 8; i++, us += 4)
			fault(us, us + 3);
		TICK(us + 7, in_own_code);
	}
	/* The interrupts go on, but the faults have ended. */
	for (int round = 0; round < 100; round++, us += 20)
		TICK(us + 7, in_own_code);
	assert_in_range(rig_finish(&rig, 20000)->max_ns, 5179 * US, 5179 * 1050 + 50 * US);
}

TEST(a_fault_that_fails_takes_none_of_the_time_after_it)
{
	rig_mark(&rig, 0, 1000, TRACE_FAULT, in_own_code);
	TICK(4000, in_own_code);
	RUN_NEXT(0, 50000, OUTSIDER);
	SLEEP(0, 50100, 1, in_own_code);
	assert_worst(rig_finish(&rig, 90000), STALL_PREEMPTED, 50000, 100);
}

TEST(nor_does_the_end_of_a_later_fault_in_a_call_confirm_it)
{
	rig_mark(&rig, 0, 1000, TRACE_FAULT, in_own_code);
	rig_mark(&rig, 0, 50000, TRACE_FAULT, in_call(SYS_read, 0));
	rig_mark(&rig, 0, 50002, TRACE_MINOR_FAULT_END, in_own_code);
	assert_int_equal(rig_finish(&rig, 90000)->max_ns, 0);
}

TEST(a_slow_fault_names_the_thread_that_preempted_it)
{
	rig_mark(&rig, 0, 1000, TRACE_FAULT, in_own_code);
	RUN_NEXT(0, 1200, OUTSIDER);
	SLEEP(0, 9200, 1, in_own_code);
	TICK(9300, in_own_code);
	rig_mark(&rig, 0, 9400, TRACE_MINOR_FAULT_END, in_own_code);

	const struct stall_summary *stalls = rig_finish(&rig, 20000);
	assert_worst(stalls, STALL_PREEMPTED, 1000, 8400);
	assert_int_equal(stalls->worst->chain->other.id.task.host_tid, OUTSIDER);
	assert_int_equal(stalls->worst->chain->duration_ns, 8000 * US);
}

TEST(a_deadline_thread_that_yields_waits_for_work)
{
	rig.ranks[1] = -1;
	rig_switch(&rig, 0, 1000, OUTSIDER, TASK_PREEMPTED, in_call(SYS_sched_yield, 0));
	RUN_NEXT(0, 10000, 1);
	assert_int_equal(rig_finish(&rig, 11000)->times.idle_ns, 9000 * US);
}

TEST(the_sender_of_a_signal_has_released_no_lock)
{
	RUN_NEXT(1, 0, 2);
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	rig_feed(&rig, 1, 9000,
		 (struct trace_event){ .type = TRACE_SIGNALLED, .cause = thread(1) });
	WAKE(1, 9000, 1, 0);
	RUN_NEXT(0, 9000, 1);
	assert_false(stall_party_is_known(&rig_finish(&rig, 10000)->worst->chain->other));
}

TEST(a_fault_that_waits_for_a_disk_is_io)
{
	rig_mark(&rig, 0, 1000, TRACE_FAULT, in_own_code);
	SLEEP(0, 1050, IDLE,
	      ((struct place){ PLACE_KNOWN | PLACE_UNINTERRUPTIBLE | PLACE_IO_WAIT }));
	rig_wake(&rig, 0, 3000, 1, 0, true);
	RUN_NEXT(0, 3000, 1);
	rig_mark(&rig, 0, 3020, TRACE_MAJOR_FAULT_END, in_own_code);
	assert_worst(rig_finish(&rig, 9000), STALL_IO, 1000, 2020);
	assert_string_equal(rig.threads[1].stalls.worst->chain->name, STALL_NAME_FAULT);
}

TEST(ticks_give_a_long_call_its_length_to_within_one)
{
	TICK(4000, in_own_code);
	TICK(8000, in_call(SYS_munmap, 0));
	for (uint64_t us = 12000; us <= 40000; us += 4000)
		TICK(us, in_call(SYS_munmap, PLACE_SAME_CALL));
	TICK(44000, in_own_code);

	const struct stall *stall = rig_finish(&rig, 50000)->worst;
	assert_string_equal(stall->chain->name, "munmap");
	assert_true(stall->is_sampled);
	assert_in_range(stall->duration_ns, 35990 * US, 36010 * US);
	assert_int_equal(rig.threads[1].stalls.certain_max_ns, 32005 * US);
}

TEST(the_exit_of_a_killed_thread_is_no_part_of_its_last_call)
{
	TICK(4000, in_call(SYS_read, 0));
	for (uint64_t us = 8000; us <= 20000; us += 4000)
		TICK(us, in_call(SYS_read, PLACE_SAME_CALL | PLACE_EXITING));
	assert_int_equal(rig_finish(&rig, 22000)->max_ns, 5 * US);
}

TEST(ticks_that_meet_one_short_call_after_another_find_no_stall)
{
	for (uint64_t us = 4000; us <= 40000; us += 4000)
		TICK(us, in_call(SYS_munmap, 0));
	assert_int_equal(rig_finish(&rig, 50000)->max_ns, 5 * US);
}

TEST(a_preemption_in_a_short_call_gets_no_time_of_that_call)
{
	TICK(4000, in_own_code);
	TICK(8000, in_call(SYS_read, 0));
	rig_switch(&rig, 0, 8006, OUTSIDER, TASK_PREEMPTED, in_call(SYS_read, PLACE_SAME_CALL));
	SLEEP(0, 9000, 1, in_own_code);
	TICK(12000, in_own_code);
	assert_worst(rig_finish(&rig, 20000), STALL_PREEMPTED, 8000, 1000);
	assert_false(rig.threads[1].stalls.worst->is_sampled);
}

TEST(a_call_that_spins_for_work_or_runs_a_guest_is_no_stall)
{
	for (uint64_t us = 4000; us <= 40000; us += 4000)
		TICK(us, us <= 20000 ? in_call(SYS_epoll_pwait, PLACE_SAME_CALL)
				     : in_call(SYS_ioctl, PLACE_SAME_CALL | PLACE_RUNS_GUEST));
	assert_int_equal(rig_finish(&rig, 50000)->max_ns, 5 * US);
}

TEST(a_traced_call_is_exact_and_holds_its_sleeps)
{
	rig_close(&rig);
	begin(TRACE_PLACES_EXACT);
	rig_feed(&rig, 0, 3000,
		 (struct trace_event){ .type = TRACE_CALL_BEGIN,
				       .place = in_call(SYS_fsync, 0),
				       .runtime_ns = 2000 * US });
	SLEEP(0, 3000, IDLE, in_call(SYS_fsync, PLACE_UNINTERRUPTIBLE));
	rig_wake(&rig, 0, 5000, 1, 0, true);
	RUN_NEXT(0, 5000, 1);
	TICK(6000, in_call(SYS_fsync, 0));
	rig_mark(&rig, 0, 7000, TRACE_CALL_END, in_call(SYS_fsync, 0));
	assert_worst(rig_finish(&rig, 9000), STALL_IO, 1000, 6000);
	assert_false(rig.threads[1].stalls.worst->is_sampled);
}

TEST(a_throttled_thread_does_not_blame_the_one_that_runs_meanwhile)
{
	rig_switch(&rig, 0, 1000, OUTSIDER, TASK_PREEMPTED,
		   (struct place){ PLACE_KNOWN | PLACE_THROTTLED });
	RUN_NEXT(0, 81000, 1);
	assert_worst(rig_finish(&rig, 90000), STALL_THROTTLED, 1000, 80000);
	assert_false(stall_party_is_known(&rig.threads[1].stalls.worst->chain->other));
}

TEST(a_wait_goes_on_while_another_watched_thread_runs)
{
	RUN_NEXT(0, 1000, OUTSIDER);
	for (uint64_t us = 2000; us < 52000; us += 1000) {
		WAKE(0, us, 2, 0);
		RUN_NEXT(0, us, 2);
		SLEEP(0, us + 10, OUTSIDER, in_call(SYS_clock_nanosleep, 0));
	}
	SLEEP(0, 53000, 1, in_own_code);

	const struct stall_summary *stalls = rig_finish(&rig, 60000);
	assert_worst(stalls, STALL_PREEMPTED, 1000, 52000);
	assert_string_equal(stalls->worst->chain[0].other.id.name, "t20");
	assert_int_equal(stalls->worst->chain[1].duration_ns, 500 * US);
}

TEST(lost_events_end_a_wait_and_make_the_rest_unseen)
{
	SLEEP(0, 1000, IDLE, on_futex(PLACE_FUTEX_MUTEX));
	rig_mark(&rig, 1, 2000, TRACE_LOST_BEGIN, in_own_code);
	rig_mark(&rig, 1, 3000, TRACE_LOST_END, in_own_code);
	RUN_NEXT(0, 50000, 1);
	assert_worst(rig_finish(&rig, 60000), STALL_LOCK, 1000, 1000);
	assert_int_equal(rig.threads[1].stalls.times.unseen_ns, 48000 * US);
}

TEST(without_places_only_an_uninterruptible_sleep_is_a_stall)
{
	rig_close(&rig);
	begin(TRACE_PLACES_NONE);
	SLEEP(0, 1000, IDLE, (struct place){ 0 });
	RUN_NEXT(0, 31000, 1);
	SLEEP(0, 32000, IDLE, (struct place){ PLACE_UNINTERRUPTIBLE });
	RUN_NEXT(0, 34000, 1);
	assert_worst(rig_finish(&rig, 60000), STALL_UNKNOWN, 32000, 2000);
	assert_int_equal(rig.threads[1].stalls.times.idle_ns, 0);
	assert_int_equal(stall_tracker_longest_unclassified_ns(rig.tracker), 30000 * US);
}

TEST(futex_waits_are_told_apart)
{
	enum {
		WAIT = 128,
		BITSET = 128 + 9,
		GLIBC = BITSET + 256
	};
	static const struct {
		const char *what;
		struct place_futex_call call;
		enum place_futex expected;
	} cases[] = {
		{ "mutex", { 0, WAIT, 2, 1, { {}, 2, { 0, 77, 1, 0 } } }, PLACE_FUTEX_MUTEX },
		{ "timed mutex",
		  { 0, GLIBC, 2, 1, { {}, 2, { 0, 77, 1, 0 } } },
		  PLACE_FUTEX_MUTEX },
		{ "recursive", { 0, WAIT, 2, 1, { {}, 2, { 3, 77, 1, 1 } } }, PLACE_FUTEX_MUTEX },
		{ "robust", { 0, 0, 0x8000004d, 1 }, PLACE_FUTEX_MUTEX },
		{ "PI", { 0, 128 + 6, 0, 1 }, PLACE_FUTEX_PI_MUTEX },
		{ "reader", { 8, GLIBC, 3, 1, { { 0, 11, 0 }, 3, { 1 } } }, PLACE_FUTEX_RWLOCK },
		{ "writer", { 12, GLIBC, 3, 1, { { 3, 0, 1 }, 3 } }, PLACE_FUTEX_RWLOCK },
		{ "condition", { 0, GLIBC, 0, 1 }, PLACE_FUTEX_IDLE },
		{ "new condition", { 8, GLIBC, 2, 1, { { 0, 4, 8 }, 2 } }, PLACE_FUTEX_IDLE },
		{ "old condition", { 8, WAIT, 0, 1, { { 0, 4, 8 } } }, PLACE_FUTEX_IDLE },
		{ "new timed condition",
		  { 12, BITSET, 0x80000005, 1, { { 4, 10, 7 } } },
		  PLACE_FUTEX_IDLE },
		{ "musl's condition", { 0, WAIT, 2 }, PLACE_FUTEX_UNCLEAR },
		{ "join", { 0, 256 + 9, 77, 1 }, PLACE_FUTEX_IDLE },
		{ "barrier", { 4, WAIT, 2, 1, { {}, 2, { 2, 0, 2, 0 } } }, PLACE_FUTEX_UNCLEAR },
		{ "atomic wait", { 0, WAIT, 2, 1, { {}, 2 } }, PLACE_FUTEX_UNCLEAR },
		{ "parked in Rust", { 0, BITSET, 0xffffffff, 1 }, PLACE_FUTEX_UNCLEAR },
	};

	FOR_EACH(one, cases, ARRAY_SIZE(cases))
		if (place_futex_of(&one->call) != one->expected)
			fail_msg("%s gives %d", one->what, place_futex_of(&one->call));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_lock_wait_lasts_until_the_thread_runs_and_names_its_releaser),
		RUN_FRESH(a_chain_leads_to_whoever_preempted_the_last_holder),
		RUN_FRESH(a_lock_that_is_taken_again_before_the_waiter_runs_is_one_stall),
		RUN_FRESH(a_waiter_that_has_woken_another_has_had_the_lock),
		RUN_FRESH(a_wait_for_work_and_a_quick_wake_up_are_no_stall),
		RUN_FRESH(a_wait_that_never_ends_is_unfinished),
		RUN_FRESH(an_unclear_wait_is_judged_in_a_poller),
		RUN_FRESH(an_unclear_wait_is_not_judged_in_a_thread_that_sleeps_later),
		RUN_FRESH(an_unclear_wait_is_not_judged_in_a_thread_that_mostly_waits),
		RUN_FRESH(faults_that_follow_closely_are_one_stall_across_a_short_hold_up),
		RUN_FRESH(faults_with_work_between_them_are_not),
		RUN_FRESH(the_unseen_ends_of_interrupts_do_not_split_a_burst_of_faults),
		RUN_FRESH(a_fault_that_fails_takes_none_of_the_time_after_it),
		RUN_FRESH(nor_does_the_end_of_a_later_fault_in_a_call_confirm_it),
		RUN_FRESH(a_deadline_thread_that_yields_waits_for_work),
		RUN_FRESH(the_sender_of_a_signal_has_released_no_lock),
		RUN_FRESH(a_slow_fault_names_the_thread_that_preempted_it),
		RUN_FRESH(a_fault_that_waits_for_a_disk_is_io),
		RUN_FRESH(ticks_give_a_long_call_its_length_to_within_one),
		RUN_FRESH(the_exit_of_a_killed_thread_is_no_part_of_its_last_call),
		RUN_FRESH(ticks_that_meet_one_short_call_after_another_find_no_stall),
		RUN_FRESH(a_preemption_in_a_short_call_gets_no_time_of_that_call),
		RUN_FRESH(a_call_that_spins_for_work_or_runs_a_guest_is_no_stall),
		RUN_FRESH(a_traced_call_is_exact_and_holds_its_sleeps),
		RUN_FRESH(a_throttled_thread_does_not_blame_the_one_that_runs_meanwhile),
		RUN_FRESH(a_wait_goes_on_while_another_watched_thread_runs),
		RUN_FRESH(lost_events_end_a_wait_and_make_the_rest_unseen),
		RUN_FRESH(without_places_only_an_uninterruptible_sleep_is_a_stall),
		RUN_FRESH(futex_waits_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
