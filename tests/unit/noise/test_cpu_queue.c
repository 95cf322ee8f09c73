/* What a per-CPU queue does when it is full. */

#include "stream.h"

#define START 1000

static struct noise_result result;
static struct cpu_queues queues;

static int start(UNUSED void **state)
{
	result = (struct noise_result){ 0 };
	assert_non_null(ARRAY_PUSH(result.cpus, result.cpu_count));
	assert_int_equal(cpu_queues_init(&queues, &result, "", NULL), 0);
	cpu_queues_mark(&queues, queues.queues, TRACE_RUN_START, START);
	cpu_queues_mark(&queues, queues.queues, TRACE_MEASURE_ON, START);
	return 0;
}

static int stop(UNUSED void **state)
{
	cpu_queues_free(&queues);
	noise_result_free(&result);
	return 0;
}

static void push(enum trace_event_type type, uint64_t time_ns, struct cause_id cause)
{
	struct trace_event event = event_of(type, time_ns, PROBE, cause);

	cpu_queues_push(&queues, queues.queues, &event);
}

/* Overfills the queue with that type, and then adds a gap of 3 us. */
static const struct noise_cpu *overflow_before_a_gap(enum trace_event_type type)
{
	struct cause_id irq = named(CAUSE_IRQ, "timer");

	for (int i = 0; i < 1000000 && !result.cpus->lost_events; i++)
		push(type, START, irq);
	assert_int_equal(result.cpus->lost_events, 1);
	cpu_queues_mark(&queues, queues.queues, TRACE_GAP_BEGIN, 2000);
	cpu_queues_mark(&queues, queues.queues, TRACE_GAP_END, 5000);
	queues.queues->watermark_ns = 9000;
	assert_int_equal(cpu_queues_flush(&queues, 9000), 0);
	assert_int_equal(attribution_finish(queues.queues->attribution, 9000), 0);
	assert_int_equal(result.cpus->lost_events, 1);
	assert_int_equal(result.cpus->noise_ns, 3000);
	return result.cpus;
}

TEST(a_dropped_local_event_makes_the_cause_unknown)
{
	assert_int_equal(find_cause(overflow_before_a_gap(TRACE_EXIT), "unknown")->total_ns, 3000);
}

TEST(a_dropped_remote_event_costs_no_cause)
{
	assert_int_equal(find_cause(overflow_before_a_gap(TRACE_IPI_SENT), "unexplained")->total_ns,
			 3000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_dropped_local_event_makes_the_cause_unknown),
		RUN_FRESH(a_dropped_remote_event_costs_no_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
