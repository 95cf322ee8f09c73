/* The probe's reader and clock, against a loop that is played by hand. */

#include <math.h>

#include "stream.h"

#include "noise/engines/probe/reader.h"

#define START (100 * NS_PER_S)
#define END (START + 10 * NS_PER_S)

static struct probe_shared shared;
static struct noise_result result;
static struct cpu_queues queues;
static struct trace_clock trace_clock;
static struct probe_reader reader;
static uint64_t gaps;

static int start(void **state)
{
	(void)state;
	memset(&shared, 0, sizeof(shared));
	gaps = 0;
	trace_clock = (struct trace_clock){ .ns_per_tick = 1 };
	assert_non_null(ARRAY_PUSH(result.cpus, result.cpu_count));
	assert_int_equal(cpu_queues_init(&queues, &result, "", NULL), 0);
	reader = (struct probe_reader){
		.writer = { &queues, queues.queues, NS_PER_US, { START, END } },
		.trace_clock = &trace_clock,
		.shared = &shared,
	};
	gap_writer_on(&reader.writer, 0);
	cpu_queues_mark(&queues, queues.queues, TRACE_RUN_START, START);
	return 0;
}

static int stop(void **state)
{
	(void)state;
	cpu_queues_free(&queues);
	noise_result_free(&result);
	return 0;
}

static void runs_to(uint64_t ns)
{
	shared.status.alive_at = shared.last_read = ns;
}

static void record_gap(uint64_t from_ns, uint64_t to_ns)
{
	struct probe_record *slot = &shared.ring[shared.status.head++ % PROBE_RING_SLOTS];

	slot->type = PROBE_GAP;
	slot->start = from_ns;
	slot->end = to_ns;
	slot->gaps_before = gaps++;
	runs_to(to_ns);
}

static void read_at(uint64_t ns)
{
	trace_clock.latest = (struct trace_clock_anchor){ ns, ns };

	struct probe_view view = probe_reader_peek(&reader);
	probe_reader_read(&reader, &view);
	cpu_queues_flush(&queues, END);
}

static const struct noise_cpu *finish(void)
{
	read_at(END + NS_PER_S);
	assert_int_equal(queues.queues->watermark_ns, END);
	assert_int_equal(attribution_finish(queues.queues->attribution, END), 0);
	assert_adds_up(result.cpus);
	return result.cpus;
}

TEST(gaps_are_cut_to_the_window)
{
	record_gap(START - 9000, START - 5000);
	record_gap(START - 3000, START + 2000);
	record_gap(END - 4000, END + 7000);
	record_gap(END + 8000, END + 90000);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->count, 2);
	assert_int_equal(cpu->noise_ns, 6000);
	assert_int_equal(cpu->runtime_ns, END - START);
}

TEST(a_long_gap_is_exact_and_its_events_do_not_pile_up)
{
	runs_to(START + 1234);
	for (uint64_t now = START + NS_PER_MS; now < START + 5 * NS_PER_S; now += NS_PER_MS) {
		struct trace_event event = event_of(TRACE_EXIT, now, 7, named(CAUSE_IRQ, "x"));

		cpu_queues_push(&queues, queues.queues, &event);
		read_at(now);
		assert_true(queues.queues->waiting.count < 30);
	}
	record_gap(START + 1234, START + 5 * NS_PER_S);
	runs_to(END);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->count, 1);
	assert_int_equal(cpu->max_ns, 5 * NS_PER_S - 1234);
}

TEST(a_loop_that_never_runs_is_one_gap)
{
	assert_int_equal(finish()->noise_ns, END - START);
}

TEST(a_suspension_is_no_gap_when_we_read_before_the_loop_has_resumed)
{
	const uint64_t from_ns = START + NS_PER_S, to_ns = from_ns + NS_PER_S;

	runs_to(from_ns);
	read_at(from_ns);
	reader.paused_from_ns = from_ns;
	reader.paused_to_ns = to_ns;
	read_at(to_ns);
	record_gap(from_ns, to_ns + 1000);
	runs_to(END);

	const struct noise_cpu *cpu = finish();
	assert_int_equal(cpu->noise_ns, 0);
	assert_int_equal(cpu->runtime_ns, END - START - NS_PER_S - 1000);
}

TEST(overwritten_gaps_are_counted_and_their_time_is_left_out)
{
	const uint64_t total = 3 * PROBE_RING_SLOTS;

	runs_to(START + 10);
	read_at(START + 10);
	for (uint64_t i = 1; i <= total; i++)
		record_gap(START + i * 10000, START + i * 10000 + 2000);
	runs_to(END);

	const struct noise_cpu *cpu = finish();
	assert_true(cpu->lost_gaps > 0);
	assert_int_equal(cpu->count + cpu->lost_gaps, total);
	assert_int_equal(cpu->noise_ns, cpu->count * 2000);
	assert_int_equal(cpu->runtime_ns, END - START - (cpu->lost_gaps + 1) * 10000 + 10);
}

/* A crystal whose rate wanders by 50 ppm, anchors that are 30 ns off, and a suspend. */
TEST(the_clock_stays_aligned_for_hours)
{
	struct trace_clock clock = { .uses_counter = true, .ns_per_tick = 0.4 * (1 + 1e-5) };
	long double ticks = 1e15L;
	uint64_t seed = 5;

	clock.latest = clock.rate_from = (struct trace_clock_anchor){ (uint64_t)ticks, START };
	for (uint64_t step = 1; step < 8 * 3600 * 100; step++) {
		uint64_t now_ns = START + step * 10 * NS_PER_MS;
		double ticks_per_ns = 2.5 * (1 + 50e-6 * sin((double)step / 1e5));

		ticks += 1e7 * ticks_per_ns + (step == 1000000 ? 1e12 : 0);
		trace_clock_update(&clock, (struct trace_clock_anchor){
						   (uint64_t)ticks,
						   now_ns - 30 + random_between(&seed, 0, 60) });
		assert_in_range(trace_clock_ns(&clock, (uint64_t)(ticks - 9e6 * ticks_per_ns)),
				now_ns - 9000000 - 150, now_ns - 9000000 + 150);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(gaps_are_cut_to_the_window),
		RUN_FRESH(a_long_gap_is_exact_and_its_events_do_not_pile_up),
		RUN_FRESH(a_loop_that_never_runs_is_one_gap),
		RUN_FRESH(a_suspension_is_no_gap_when_we_read_before_the_loop_has_resumed),
		RUN_FRESH(overwritten_gaps_are_counted_and_their_time_is_left_out),
		RUN(the_clock_stays_aligned_for_hours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
