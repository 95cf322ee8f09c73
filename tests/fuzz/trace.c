/*
 * Any records of any tracepoints, in any order, leave causes that add up to the noise. The first
 * byte picks the engine. Then each record has a byte for its CPU, one for the microseconds since
 * the last, and one for its size; one without a size is a probe's gap.
 */
#include "fuzz.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/trace/decode.h"
#include "noise/trace/tracepoints.c" /* NOLINT(bugprone-suspicious-include): for its table */

#define WATCHED 'w'
#define START_NS 1000000
#define END_NS 100000000

static const struct tracepoints *made_up_points(void)
{
	static struct tracepoint points[ARRAY_SIZE(rows)];
	static struct trace_string string = { 1, "Rescheduling interrupts" };
	static const struct tracepoints all = { points, ARRAY_SIZE(points), &string, 1 };

	for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
		points[i] =
			(struct tracepoint){ &rows[i], { (int)i, { 2, 1 }, { 3, 1 } }, "vector" };
		for (unsigned k = 0; k < TRACE_FORMAT_FIELDS && rows[i].fields[k]; k++) {
			const char *name = rows[i].fields[k];
			bool is_dynamic = str_has_word("name desc cpumask target_cpus", name);

			points[i].format.fields[k] =
				(struct trace_field){ 4 + 4 * k, 4, k % 2, is_dynamic };
		}
	}
	return &all;
}

static void divert(void *watch, struct lane *lane, const struct noise_event *event)
{
	watch_feed(watch, lane, event);
}

static void feed(struct lanes *lanes, const uint8_t *at, const uint8_t *end)
{
	static struct decoder decoder;
	const struct task_view tasks = { FUZZ_ROOT };
	uint64_t now_ns = START_NS;

	decoder_init(&decoder, made_up_points(), &tasks, lanes);
	for (; end - at >= 3 && end - at - 3 >= at[2] && now_ns < END_NS / 2; at += 3 + at[2]) {
		struct trace_sample sample = { at[0] % 3, now_ns += at[1] * 1000ULL,
					       .data = { at + 3, at[2] } };
		struct lane *lane = lanes_find(lanes, sample.cpu);

		sample.pid = sample.tid = at[2] > 3 ? at[6] : 0;
		if (at[2]) {
			decode_sample(&decoder, &sample);
		} else if (lane && !lanes->divert) {
			lanes_mark(lanes, lane, NOISE_GAP_BEGIN, now_ns - at[1] * 1000ULL + 1);
			lanes_mark(lanes, lane, NOISE_GAP_END, now_ns += 1000);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *engine = size && data[0] % 2 ? NOISE_PASSIVE : "probe";
	struct noise_result result = { 0 };
	struct watch *watch = NULL;
	struct lanes lanes;

	if (!size)
		return 0;
	for (int i = 0; i < 2; i++) {
		struct noise_cpu *cpu = ARRAY_PUSH(result.cpus, result.cpu_count);

		cpu->cpu = i;
		STR_COPY(cpu->engine, engine);
	}
	REQUIRE(lanes_init(&lanes, &result, engine, NULL) == 0);
	FOR_EACH(lane, lanes.lanes, lanes.count)
		lanes_mark(&lanes, lane, NOISE_RUN_START, START_NS);
	if (data[0] % 2) {
		lanes.divert_context = watch = watch_new(&lanes, &result, 1000);
		lanes.divert = divert;
		if (data[0] & 2)
			watch_add_process(watch, WATCHED);
		watch_set_window(watch, &(struct noise_window){ START_NS, END_NS });
	}
	FOR_EACH(lane, lanes.lanes, watch ? 0 : lanes.count) {
		lane->measurer = (struct task_ids){ WATCHED, WATCHED, WATCHED };
		lane->horizon_ns = END_NS;
		lanes_mark(&lanes, lane, NOISE_MEASURE_ON, START_NS);
	}
	feed(&lanes, data + 1, data + size);
	if (watch)
		watch_advance(watch, END_NS + START_NS);
	lanes_flush(&lanes, END_NS);
	if (watch)
		watch_finish(watch);
	FOR_EACH(lane, lanes.lanes, lanes.count) {
		uint64_t sum_ns = 0;

		REQUIRE(attribution_finish(lane->attribution, END_NS) == 0);
		FOR_EACH(cause, lane->result->causes.causes, lane->result->causes.count)
			sum_ns += cause->total_ns;
		REQUIRE(sum_ns == lane->result->noise_ns && sum_ns <= lane->result->runtime_ns);
	}
	watch_free(watch);
	lanes_free(&lanes);
	noise_result_free(&result);
	return 0;
}
