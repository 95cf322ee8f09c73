/* The split of a wake-up. The same events go to a probe's attribution and to the threads' tracker.
 */

#include "stream.h"

#include "noise/wakeups/tracker.h"

#define US NS_PER_US
#define TIMER named(CAUSE_IRQ, "local_timer")
#define DISK named(CAUSE_IRQ, "nvme")
#define BLOCKER 7
#define REALTIME 4
#define ORDINARY 120

static struct noise_cpu cpu;
static struct attribution *attribution;
static struct noise_result result;
static struct noise_thread watched;
static struct trace_targets targets;
static struct wakeup_tracker *tracker;
static struct latency_split last;
static uint64_t now_ns, deadline_ns, slack_ns;
static pid_t running;

static bool on_gap(UNUSED void *context, UNUSED int number, const struct noise_gap *gap)
{
	uint64_t sum_ns = 0;

	last = gap->wakeup;
	FOR_EACH(ns, last.part_ns, LATENCY_PARTS)
		sum_ns += *ns;
	assert_int_equal(sum_ns, gap->duration_ns);
	return false;
}

static struct noise_thread *find(UNUSED void *context, pid_t host_tid)
{
	return host_tid == PROBE ? &watched : NULL;
}

static struct trace_event after(uint64_t ns, enum trace_event_type type, struct cause_id cause)
{
	return event_of(type, now_ns += ns, running, cause);
}

static void feed(struct trace_event event)
{
	attribution_feed(attribution, &event);
	wakeup_tracker_feed(tracker, &event);
}

static void step(uint64_t ns, enum trace_event_type type, struct cause_id cause)
{
	feed(after(ns, type, cause));
}

static void switch_to(uint64_t ns, pid_t next, int leaving_rank)
{
	struct trace_event event = after(ns, TRACE_SWITCH, thread(next));

	event.rank = leaving_rank;
	event.state = running == PROBE ? TASK_BLOCKED : TASK_PREEMPTED;
	feed(event);
	running = next;
}

static void pass_deadline(uint64_t ns)
{
	struct trace_event event = after(ns, TRACE_GAP_BEGIN, thread(PROBE));

	event.is_cut = true;
	event.timer.slack_ns = slack_ns;
	deadline_ns = now_ns;
	attribution_feed(attribution, &event);
}

/* The callback begins after `ns`, and wakes the sleeper 1 us later. */
static void expire(uint64_t ns)
{
	struct trace_event event = after(ns, TRACE_TIMER_EXPIRY, TIMER);

	event.timer = (struct trace_timer){ 1, deadline_ns, slack_ns };
	feed(event);
	step(0, TRACE_FUNCTION, TIMER);
	event = after(US, TRACE_WAKEUP, thread(PROBE));
	event.is_local = event.in_interrupt = true;
	event.rank = REALTIME;
	feed(event);
}

/* It takes 5 us. */
static void timer_interrupt(uint64_t ns)
{
	step(ns, TRACE_ENTER, TIMER);
	expire(US);
	step(3 * US, TRACE_EXIT, TIMER);
}

static void read_clock(uint64_t ns)
{
	struct trace_event event = after(ns, TRACE_GAP_END, thread(PROBE));

	event.is_read = true;
	attribution_feed(attribution, &event);
}

/* In microseconds. A watched thread has the same parts, but for the return to user space. */
#define assert_parts(...) check_parts((uint64_t[LATENCY_PARTS]){ __VA_ARGS__ })
static void check_parts(const uint64_t *expected_us)
{
	wakeup_tracker_release(tracker, &watched);
	assert_int_equal(watched.latency.count, 1);
	for (int part = 0; part < LATENCY_PARTS; part++) {
		assert_int_equal(last.part_ns[part], expected_us[part] * US);
		if (part != LATENCY_RETURN_TO_USER)
			assert_int_equal(watched.latency.worst->wakeup.part_ns[part],
					 expected_us[part] * US);
	}
	assert_int_equal(watched.latency.worst->wakeup.unpreempted_ns, last.unpreempted_ns);
	assert_adds_up(&cpu);
}

static int start(UNUSED void **state)
{
	cpu = (struct noise_cpu){ .engine = "latency", .latency.period_ns = NS_PER_MS };
	result = (struct noise_result){ 0 };
	watched = (struct noise_thread){ .ids.host_tid = PROBE };
	assert_int_equal(trace_targets_init(&targets, &(struct cpuset){ { 1 } }), 0);
	attribution = attribution_new(&cpu, &(struct noise_observer){ on_gap });
	tracker = wakeup_tracker_new(
		&(struct wakeup_tracker_setup){ &targets, &result, false, find });
	slack_ns = 0;
	running = PROBE;
	step(NS_PER_S, TRACE_RUN_START, TIMER);
	step(0, TRACE_MEASURE_ON, TIMER);
	wakeup_tracker_set_window(tracker, now_ns, UINT64_MAX);
	return 0;
}

static int stop(UNUSED void **state)
{
	wakeup_tracker_free(tracker);
	trace_targets_free(&targets);
	attribution_free(attribution);
	noise_cpu_free(&cpu);
	noise_thread_free(&watched);
	return 0;
}

static void sleep_beside(pid_t other)
{
	switch_to(US, other, REALTIME);
	pass_deadline(500 * US);
}

TEST(an_idle_cpu_has_an_idle_exit)
{
	sleep_beside(IDLE);
	timer_interrupt(18 * US);
	switch_to(12 * US, PROBE, ORDINARY);
	read_clock(2 * US);
	assert_parts([LATENCY_IRQ_DELAY] = 18, [LATENCY_IRQ_HANDLER] = 5, [LATENCY_IDLE_EXIT] = 12,
		     [LATENCY_RETURN_TO_USER] = 2);
	assert_true(last.is_from_idle);
	assert_int_equal(last.irq_ns, 19 * US);
	assert_int_equal(last.thread_ns, 35 * US);
}

TEST(a_blocker_is_charged_without_the_interrupts_and_the_switch)
{
	sleep_beside(BLOCKER);
	timer_interrupt(10 * US);
	step(1000 * US, TRACE_ENTER, DISK);
	step(30 * US, TRACE_EXIT, DISK);
	switch_to(1500 * US, PROBE, ORDINARY);
	read_clock(2 * US);
	assert_parts([LATENCY_IRQ_DELAY] = 10, [LATENCY_IRQ_HANDLER] = 5,
		     [LATENCY_BLOCKING_THREAD] = 2500, [LATENCY_INTERFERENCE] = 30,
		     [LATENCY_RETURN_TO_USER] = 2);
	assert_int_equal(find_cause(&cpu, "t7")->total_ns, 2485 * US);
	assert_int_equal(last.unpreempted_ns, 2500 * US);
	assert_int_equal(last.interrupted_tid, BLOCKER);
	assert_int_equal(cpu.latency.missed, 2);
}

TEST(a_more_urgent_thread_is_no_failure_to_preempt)
{
	sleep_beside(BLOCKER);
	timer_interrupt(10 * US);
	switch_to(900 * US, PROBE, REALTIME - 1);
	read_clock(US);
	assert_parts([LATENCY_IRQ_DELAY] = 10, [LATENCY_IRQ_HANDLER] = 5,
		     [LATENCY_BLOCKING_THREAD] = 900, [LATENCY_RETURN_TO_USER] = 1);
	assert_int_equal(last.unpreempted_ns, 0);
}

TEST(slack_ends_when_the_timer_fires)
{
	slack_ns = 50 * US;
	sleep_beside(IDLE);
	timer_interrupt(58 * US);
	switch_to(4 * US, PROBE, ORDINARY);
	read_clock(US);
	assert_parts([LATENCY_SLACK] = 50, [LATENCY_IRQ_DELAY] = 8, [LATENCY_IRQ_HANDLER] = 5,
		     [LATENCY_IDLE_EXIT] = 4, [LATENCY_RETURN_TO_USER] = 1);
}

TEST(an_interrupt_that_began_before_the_deadline_is_clipped)
{
	switch_to(US, BLOCKER, REALTIME);
	step(500 * US, TRACE_ENTER, TIMER);
	pass_deadline(40 * US);
	expire(6 * US);
	step(2 * US, TRACE_EXIT, TIMER);
	switch_to(3 * US, PROBE, ORDINARY);
	read_clock(US);
	assert_parts([LATENCY_IRQ_HANDLER] = 9, [LATENCY_BLOCKING_THREAD] = 3,
		     [LATENCY_RETURN_TO_USER] = 1);
}

TEST(a_timer_that_expires_in_a_softirq_is_followed_there)
{
	sleep_beside(IDLE);
	step(10 * US, TRACE_ENTER, TIMER);
	step(2 * US, TRACE_EXIT, TIMER);
	switch_to(3 * US, BLOCKER, ORDINARY);
	step(US, TRACE_ENTER, named(CAUSE_SOFTIRQ, "HRTIMER"));
	expire(4 * US);
	step(US, TRACE_EXIT, named(CAUSE_SOFTIRQ, "HRTIMER"));
	switch_to(2 * US, PROBE, ORDINARY);
	read_clock(US);
	assert_parts([LATENCY_IRQ_DELAY] = 10, [LATENCY_IRQ_HANDLER] = 8, [LATENCY_IDLE_EXIT] = 3,
		     [LATENCY_BLOCKING_THREAD] = 3, [LATENCY_RETURN_TO_USER] = 1);
	assert_int_equal(last.irq_ns, 20 * US);
}

TEST(events_that_are_missing_without_notice_blame_nobody)
{
	sleep_beside(IDLE);
	timer_interrupt(10 * US);
	switch_to(US, PROBE, ORDINARY);
	read_clock(US);
	sleep_beside(BLOCKER);
	read_clock(40 * US);
	running = PROBE;
	switch_to(US, IDLE, REALTIME);
	assert_int_equal(last.part_ns[LATENCY_UNKNOWN], 40 * US);
	assert_int_equal(cpu.count, 2);
	assert_int_equal(cpu.latency.split, 1);
	assert_int_equal(result.workload.untimed_wakeups, 1);
}

TEST(a_deadline_that_passes_before_the_sleep_is_an_overrun)
{
	step(US, TRACE_ENTER, DISK);
	step(US, TRACE_EXIT, DISK);
	pass_deadline(US);
	read_clock(3 * US);
	assert_true(last.is_overrun);
	assert_int_equal(cpu.latency.overruns, 1);
}

TEST(a_timer_without_a_known_deadline_is_untimed)
{
	sleep_beside(IDLE);
	deadline_ns = 0;
	timer_interrupt(10 * US);
	switch_to(US, PROBE, ORDINARY);
	assert_int_equal(result.workload.untimed_wakeups, 1);
}

TEST(a_thread_misses_the_periods_that_it_skips)
{
	uint64_t start_ns = now_ns;

	for (uint64_t period = 1; period < 30; period += period == 20 ? 4 : 1) {
		switch_to(US, IDLE, REALTIME);
		pass_deadline(start_ns + period * NS_PER_MS - now_ns);
		timer_interrupt(10 * US);
		switch_to(US, PROBE, ORDINARY);
		read_clock(US);
	}
	wakeup_tracker_release(tracker, &watched);
	assert_int_equal(watched.latency.period_ns, NS_PER_MS);
	assert_int_equal(watched.latency.missed, 3);
}

TEST(a_late_interrupts_stack_stands_only_for_its_own_delay)
{
	struct cause_detail during = { RELATION_DURING, .name = "t7", .total_ns = 8000 * US };
	struct cause_stack stack = { RELATION_DURING, .origin = "t7", .total_ns = 100 * US };
	struct cause late = {
		.details = &during, .detail_count = 1, .stacks = &stack, .stack_count = 1
	};

	assert_int_equal(cause_stack_estimate_ns(&late, &stack), 100 * US);
}

static void disturb_at_random(uint64_t *seed)
{
	for (uint64_t left = random_between(seed, 0, 4); left; left--) {
		uint64_t ns = random_between(seed, 0, 60 * US);

		if (random_between(seed, 0, 1)) {
			switch_to(ns, running ? IDLE : BLOCKER,
				  (int)random_between(seed, 0, ORDINARY));
			continue;
		}
		step(ns, TRACE_ENTER, DISK);
		step(random_between(seed, 0, 20 * US), TRACE_EXIT, DISK);
	}
}

TEST(probe_and_thread_agree_on_any_stream)
{
	uint64_t seed = 18, sums_ns[LATENCY_PARTS] = { 0 };

	for (int round = 0; round < 2000; round++) {
		slack_ns = random_between(&seed, 0, 1) * 50 * US;
		sleep_beside(random_between(&seed, 0, 1) ? IDLE : BLOCKER);
		disturb_at_random(&seed);
		timer_interrupt(random_between(&seed, 1, 80 * US));
		disturb_at_random(&seed);
		switch_to(random_between(&seed, 0, 30 * US), PROBE, ORDINARY);
		read_clock(US);
		for (int part = 0; part < LATENCY_PARTS; part++)
			sums_ns[part] += last.part_ns[part];
	}
	wakeup_tracker_release(tracker, &watched);
	assert_int_equal(watched.latency.count, 2000);
	assert_int_equal(cpu.latency.split, 2000);
	for (int part = 0; part < LATENCY_RETURN_TO_USER; part++)
		assert_int_equal(watched.latency.parts[part].total_ns, sums_ns[part]);
	assert_adds_up(&cpu);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(an_idle_cpu_has_an_idle_exit),
		RUN_FRESH(a_blocker_is_charged_without_the_interrupts_and_the_switch),
		RUN_FRESH(a_more_urgent_thread_is_no_failure_to_preempt),
		RUN_FRESH(slack_ends_when_the_timer_fires),
		RUN_FRESH(an_interrupt_that_began_before_the_deadline_is_clipped),
		RUN_FRESH(a_timer_that_expires_in_a_softirq_is_followed_there),
		RUN_FRESH(events_that_are_missing_without_notice_blame_nobody),
		RUN_FRESH(a_deadline_that_passes_before_the_sleep_is_an_overrun),
		RUN_FRESH(a_timer_without_a_known_deadline_is_untimed),
		RUN_FRESH(a_thread_misses_the_periods_that_it_skips),
		RUN(a_late_interrupts_stack_stands_only_for_its_own_delay),
		RUN_FRESH(probe_and_thread_agree_on_any_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
