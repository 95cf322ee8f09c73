/* Steal time, as it is read at ticks, and the gaps that it is given to. */

#include "stream.h"

#define TICK named(CAUSE_IRQ, "local_timer")
#define US NS_PER_US

static struct noise_cpu cpu;
static struct attribution *attribution;
static uint64_t now_ns;

static void step(uint64_t after_ns, enum trace_event_type type, uint64_t runtime_ns)
{
	struct trace_event event = event_of(type, now_ns += after_ns, PROBE, TICK);

	event.runtime_ns = runtime_ns;
	attribution_feed(attribution, &event);
}

static void unexplained_gap(uint64_t ns)
{
	step(100 * US, TRACE_GAP_BEGIN, 0);
	step(ns, TRACE_GAP_END, 0);
}

static void tick(uint64_t lead_ns, uint64_t inside_ns, uint64_t steal_ns)
{
	step(100 * US, TRACE_GAP_BEGIN, 0);
	step(lead_ns, TRACE_ENTER, 0);
	step(inside_ns, TRACE_EXIT, 0);
	step(0, TRACE_STEAL, steal_ns);
	step(0, TRACE_GAP_END, 0);
}

static int start(UNUSED void **state)
{
	attribution = attribution_new(&cpu, NULL);
	step(NS_PER_S, TRACE_RUN_START, 0);
	step(0, TRACE_MEASURE_ON, 0);
	return 0;
}

static int stop(UNUSED void **state)
{
	attribution_free(attribution);
	noise_cpu_free(&cpu);
	return 0;
}

TEST(steal_goes_to_the_longest_gaps_since_the_last_tick)
{
	unexplained_gap(900 * US);
	tick(0, 5 * US, 0);
	unexplained_gap(200 * US);
	unexplained_gap(500 * US);
	unexplained_gap(30 * US);
	tick(0, 5 * US, 650 * US);
	assert_int_equal(cpu.worst[0].steal_ns, 0);
	assert_int_equal(cpu.worst[1].steal_ns, 500 * US);
	assert_int_equal(cpu.worst[2].steal_ns, 150 * US);
	assert_int_equal(cpu.worst[3].steal_ns, 0);
	assert_int_equal(cpu.unexplained_steal_ns, 650 * US);
}

TEST(a_gap_that_ends_with_the_tick_has_its_own_steal)
{
	tick(3000 * US, 20 * US, 2990 * US);
	assert_int_equal(cpu.worst[0].steal_ns, 2990 * US);
	assert_in_range(cpu.unexplained_steal_ns, 2900 * US, 2970 * US);
	assert_true(cpu.unexplained_steal_ns <= find_cause(&cpu, "unexplained")->total_ns);
}

TEST(steal_within_a_handler_is_not_given_to_an_unexplained_gap)
{
	unexplained_gap(40 * US);
	tick(0, 2000 * US, 1990 * US);
	assert_int_equal(cpu.unexplained_steal_ns, 0);
	assert_int_equal(cpu.worst[0].steal_ns, 1950 * US);
	assert_int_equal(cpu.worst[1].steal_ns, 0);
}

TEST(steal_in_the_rest_of_a_gap_is_not_given_to_later_gaps)
{
	step(100 * US, TRACE_GAP_BEGIN, 0);
	step(0, TRACE_ENTER, 0);
	step(5 * US, TRACE_STEAL, 0);
	step(3000 * US, TRACE_EXIT, 0);
	step(0, TRACE_GAP_END, 0);
	unexplained_gap(40 * US);
	tick(0, 5 * US, 500 * US);
	assert_int_equal(cpu.unexplained_steal_ns, 0);
	assert_int_equal(cpu.worst[0].steal_ns, 455 * US);
}

TEST(steal_that_no_gap_can_hold_is_not_kept_for_later_gaps)
{
	unexplained_gap(40 * US);
	step(100 * US, TRACE_STEAL, 5000 * US);
	unexplained_gap(300 * US);
	tick(0, 5 * US, 0);
	assert_int_equal(cpu.unexplained_steal_ns, 40 * US);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(steal_goes_to_the_longest_gaps_since_the_last_tick),
		RUN_FRESH(a_gap_that_ends_with_the_tick_has_its_own_steal),
		RUN_FRESH(steal_within_a_handler_is_not_given_to_an_unexplained_gap),
		RUN_FRESH(steal_in_the_rest_of_a_gap_is_not_given_to_later_gaps),
		RUN_FRESH(steal_that_no_gap_can_hold_is_not_kept_for_later_gaps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
