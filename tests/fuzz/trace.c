/*
 * Any records of any tracepoints, in any order, leave causes that add up to the noise. The first
 * byte picks the engine. Then each record has a byte for its CPU, one for the microseconds since
 * the last, and one for its size; one without a size is a probe's gap.
 */
#include "fuzz.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/stream/tracing.h"
#include "trace/decode.h"
#include "trace/tracepoints.c" /* NOLINT(bugprone-suspicious-include): for its table */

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

struct passive_sink {
	struct cpu_queues *queues;
	struct sched_tracker *tracker;
};

static void feed_tracker(void *context, const struct trace_event *event)
{
	struct passive_sink *sink = context;

	if (event->type == TRACE_FORK)
		cpu_queues_note_fork(sink->queues, event);
	sched_tracker_feed(sink->tracker, event);
}

static void feed(struct cpu_queues *queues, struct sched_tracker *tracker, const uint8_t *at,
		 const uint8_t *end)
{
	static struct trace_decoder decoder;
	struct passive_sink passive_sink = { queues, tracker };
	const struct task_view tasks = { FUZZ_ROOT };
	uint64_t now_ns = START_NS;
	struct trace_request request = { .tasks = &tasks,
					 .targets = &queues->targets,
					 .sink = tracing_sink(queues) };

	if (tracker)
		request.sink = (struct trace_sink){ feed_tracker, .context = &passive_sink };
	trace_decoder_init(&decoder, made_up_points(), &request);
	for (; end - at >= 3 && end - at - 3 >= at[2] && now_ns < END_NS / 2; at += 3 + at[2]) {
		struct trace_sample sample = { at[0] % 3, now_ns += at[1] * 1000ULL,
					       .data = { at + 3, at[2] } };
		struct cpu_queue *queue = cpu_queues_find(queues, sample.cpu);

		sample.pid = sample.tid = at[2] > 3 ? at[6] : 0;
		if (at[2]) {
			trace_decode(&decoder, &sample);
		} else if (queue && !tracker) {
			cpu_queues_mark(queues, queue, TRACE_GAP_BEGIN,
					now_ns - at[1] * 1000ULL + 1);
			cpu_queues_mark(queues, queue, TRACE_GAP_END, now_ns += 1000);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *engine = size && data[0] % 2 ? "passive" : "probe";
	struct noise_result result = { 0 };
	struct sched_tracker *tracker = NULL;
	struct cpu_queues queues;

	if (!size)
		return 0;
	for (int i = 0; i < 2; i++) {
		struct noise_cpu *cpu = ARRAY_PUSH(result.cpus, result.cpu_count);

		cpu->cpu = i;
		STR_COPY(cpu->engine, engine);
	}
	REQUIRE(cpu_queues_init(&queues, &result, engine, NULL) == 0);
	FOR_EACH(queue, queues.queues, queues.count)
		cpu_queues_mark(&queues, queue, TRACE_RUN_START, START_NS);
	if (data[0] % 2) {
		tracker = sched_tracker_new(&queues, &result, 1000);

		if (data[0] & 2)
			sched_tracker_add_process(tracker, WATCHED);
		sched_tracker_set_window(tracker, &(struct noise_window){ START_NS, END_NS });
	} else {
		FOR_EACH(queue, queues.queues, queues.count) {
			*queue->measurer = (struct task_ids){ WATCHED, WATCHED, WATCHED };
			queue->watermark_ns = END_NS;
			cpu_queues_mark(&queues, queue, TRACE_MEASURE_ON, START_NS);
		}
	}
	feed(&queues, tracker, data + 1, data + size);
	if (tracker)
		sched_tracker_advance(tracker, END_NS + START_NS);
	cpu_queues_flush(&queues, END_NS);
	if (tracker)
		sched_tracker_finish(tracker);
	FOR_EACH(queue, queues.queues, queues.count) {
		uint64_t sum_ns = 0;

		REQUIRE(attribution_finish(queue->attribution, END_NS) == 0);
		FOR_EACH(cause, queue->result->causes.causes, queue->result->causes.count)
			sum_ns += cause->total_ns;
		REQUIRE(sum_ns == queue->result->noise_ns && sum_ns <= queue->result->runtime_ns);
	}
	sched_tracker_free(tracker);
	cpu_queues_free(&queues);
	noise_result_free(&result);
	return 0;
}
