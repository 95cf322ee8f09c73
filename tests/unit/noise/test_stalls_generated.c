/* Seeded streams of events, which need not make sense, through the stall tracker. */

#include "stall_rig.h"

#define SEEDS 300
#define STEPS 1500

static struct place random_place(uint64_t *seed)
{
	static const int calls[] = { SYS_read, SYS_fsync, SYS_munmap, SYS_ppoll };
	static const unsigned flags[] = { 0,
					  PLACE_SAME_CALL,
					  PLACE_SAME_CALL,
					  PLACE_UNINTERRUPTIBLE,
					  PLACE_UNINTERRUPTIBLE | PLACE_SAME_CALL | PLACE_IO_WAIT,
					  PLACE_THROTTLED };

	switch (random_between(seed, 0, 3)) {
	case 0:
		return in_own_code;
	case 1:
		return on_futex(random_between(seed, PLACE_FUTEX_IDLE, PLACE_FUTEX_RWLOCK));
	default:
		return in_call(calls[random_between(seed, 0, ARRAY_SIZE(calls) - 1)],
			       flags[random_between(seed, 0, ARRAY_SIZE(flags) - 1)]);
	}
}

/* Returns how long the step takes. */
static uint64_t step(struct rig *rig, uint64_t *seed, uint64_t us)
{
	static const enum trace_event_type marks[] = {
		TRACE_FAULT,	TRACE_FAULT,	     TRACE_MINOR_FAULT_END, TRACE_MINOR_FAULT_END,
		TRACE_CALL_END, TRACE_RECLAIM_BEGIN, TRACE_RECLAIM_END,	    TRACE_RECLAIM_END,
	};
	int cpu = (int)random_between(seed, 0, 1);
	pid_t tid = (pid_t)random_between(seed, 0, RIG_THREADS + 2);
	struct place place = random_place(seed);
	uint64_t choice = random_between(seed, 0, 199), number = random_between(seed, 0, 999);

	if (choice < 40)
		rig_switch(rig, cpu, us, tid, number % 2 ? TASK_BLOCKED : TASK_PREEMPTED, place);
	else if (choice < 70)
		rig_wake(rig, cpu, us, tid ?: 1, (int)(number % 2), number % 3 == 0);
	else if (choice < 120)
		rig_tick(rig, cpu, us, place);
	else if (choice < 130)
		rig_feed(rig, cpu, us,
			 (struct trace_event){ .type = TRACE_CALL_BEGIN,
					       .place = place,
					       .runtime_ns = number * NS_PER_US });
	else if (choice < 199)
		rig_mark(rig, cpu, us, marks[number % ARRAY_SIZE(marks)], place);
	else
		rig_mark(rig, cpu, us, TRACE_LOST_END, place);
	return choice >= 70 && choice < 120 ? 5 : 0;
}

static void replay(struct rig *rig, uint64_t seed, bool is_polled)
{
	static const uint64_t pauses_us[] = { 0, 3, 30, 300, 5000, 40000 };
	uint64_t us = 0;

	rig_open(rig, (enum trace_places)(seed % 4));
	for (int i = 0; i < STEPS; i++) {
		uint64_t longest_us =
			pauses_us[random_between(&seed, 0, ARRAY_SIZE(pauses_us) - 1)];
		uint64_t pause_us = random_between(&seed, 0, longest_us);

		if (is_polled)
			stall_tracker_advance(rig->tracker,
					      RIG_START_NS + (us + pause_us / 2) * NS_PER_US);
		us += pause_us;
		us += step(rig, &seed, us);
	}
	rig_finish(rig, us);
}

TEST(the_parts_add_up_and_do_not_depend_on_when_the_reader_polls)
{
	static struct rig plain, polled;

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		replay(&plain, seed, false);
		replay(&polled, seed, true);
		for (int tid = 1; tid <= RIG_THREADS; tid++) {
			const struct stall_summary *a = &plain.threads[tid].stalls;
			const struct stall_summary *b = &polled.threads[tid].stalls;

			assert_true(a->count > 0);
			assert_memory_equal(&a->times, &b->times, sizeof(a->times));
			assert_int_equal(a->count, b->count);
			assert_int_equal(a->max_ns, b->max_ns);
		}
		rig_close(&plain);
		rig_close(&polled);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(the_parts_add_up_and_do_not_depend_on_when_the_reader_polls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
