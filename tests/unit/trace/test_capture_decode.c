/* The records of stacks and origins, and how events find their stacks. */

#include "unit.h"

#include "trace/bpf/capture_decode.h"

#define TEXT_START UINT64_C(0xffffffff81000000)
#define PATIENCE_NS (60 * NS_PER_S)

static struct tree tree;
static struct capture_decoder decoder;

static int start(UNUSED void **state)
{
	static struct host host;
	struct error err;

	tree = tree_new();
	host.root = tree.root;
	tree_put(&tree, "/proc/kallsyms",
		 "ffffffff81000000 T _stext\n"
		 "ffffffff81000100 t first\n"
		 "ffffffff81000200 t second\n"
		 "ffffffff81000300 T _etext");
	memset(&decoder, 0, sizeof(decoder));
	return stack_table_open(&host, &(struct task_view){ .root = tree.root }, &decoder.stacks,
				&err);
}

static int stop(UNUSED void **state)
{
	stack_table_close(decoder.stacks);
	tree_remove(&tree);
	return 0;
}

static uint32_t serial_of(uint32_t count, int cpu)
{
	return count * RECORD_CPU_LIMIT + cpu;
}

/* `function` counts from 1. */
static void add(uint32_t serial, int function)
{
	struct capture_stack stack = { .serial = serial,
				       .kernel_size = sizeof(stack.kernel[0]),
				       .is_of_interrupted = true,
				       .kernel = { TEXT_START + function * UINT64_C(0x100) + 8 } };

	capture_decoder_add_stack(&decoder, &stack, 1);
	stack_table_settle(decoder.stacks, PATIENCE_NS);
}

static void assert_stack(uint32_t id, const char *function)
{
	struct frames frames;

	assert_int_equal(stack_table_frames(decoder.stacks, id, &frames), 0);
	assert_int_equal(frames.count, 1);
	assert_string_equal(frames.entries[0].name, function);
	frames_free(&frames);
}

TEST(a_stack_that_is_in_use_outlives_the_others)
{
	const uint32_t periodic = serial_of(1, 0), unused = serial_of(1, 1);

	add(periodic, 1);
	add(unused, 2);
	for (uint32_t count = 2; count < 2 * CAPTURE_DECODER_SETS * CAPTURE_DECODER_WAYS; count++) {
		add(serial_of(count, 1), 2);
		if (count % 100 == 0)
			assert_stack(capture_decoder_stack(&decoder, periodic), "first");
	}
	assert_int_equal(capture_decoder_stack(&decoder, unused), 0);
	assert_int_equal(capture_decoder_stack(&decoder, 0), 0);
}

TEST(a_serial_that_comes_twice_has_no_stack)
{
	add(serial_of(5, 3), 1);
	add(serial_of(5, 3), 2);
	assert_int_equal(capture_decoder_stack(&decoder, serial_of(5, 3)), 0);
	assert_int_equal(stack_table_skipped(decoder.stacks), 1);
}

static struct trace_event decode_timer(struct capture_origin origin)
{
	struct capture_function record = { .event.head.type = CAPTURE_TIMER,
					   .address = 0x1234,
					   .origin = origin };
	struct trace_event event = { 0 };

	assert_true(capture_decode(&decoder, &record.event.head, sizeof(record), &event));
	assert_int_equal(event.type, TRACE_FUNCTION);
	assert_int_equal(event.function, 0x1234);
	return event;
}

TEST(an_armer_is_named_only_if_it_is_known)
{
	struct capture_origin origin = { .host_tid = 9, .stack = serial_of(1, 2), .cpu = 2 };

	add(origin.stack, 1);
	memset(origin.name, 'x', sizeof(origin.name));

	struct trace_event event = decode_timer(origin);
	assert_int_equal(event.request, REQUEST_NOT_KNOWN);
	assert_int_equal(event.stack, 0);
	assert_string_equal(event.cause.name, "");

	origin.requester = CAPTURE_BY_THREAD;
	event = decode_timer(origin);
	assert_int_equal(event.request, REQUEST_TIMER_ARMED);
	assert_stack(event.stack, "first");
	assert_string_equal(event.cause.name, "xxxxxxxxxxxxxxx");

	memset(origin.name, 0, sizeof(origin.name));
	event = decode_timer(origin);
	assert_string_equal(event.cause.name, "host thread 9");

	origin.requester = CAPTURE_BY_INTERRUPT;
	event = decode_timer(origin);
	assert_string_equal(event.cause.name, "an interrupt on CPU 2");
}

TEST(a_short_or_unknown_record_is_refused)
{
	struct record_head head = { .type = CAPTURE_WORK };
	struct trace_event event;

	assert_false(capture_decode(&decoder, &head, sizeof(head), &event));
	head.type = UINT8_MAX;
	assert_false(capture_decode(&decoder, &head, sizeof(head), &event));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_stack_that_is_in_use_outlives_the_others),
		RUN_FRESH(a_serial_that_comes_twice_has_no_stack),
		RUN_FRESH(an_armer_is_named_only_if_it_is_known),
		RUN_FRESH(a_short_or_unknown_record_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
