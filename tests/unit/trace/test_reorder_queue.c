/* The reorder queue, and the table of event types that it sorts by. */

#include "unit.h"

#include "trace/reorder_queue.h"

#define AUTO_QUEUE __attribute__((cleanup(reorder_queue_free)))

/* Each event's `rank` serves as its label. */
static void push(struct reorder_queue *queue, uint64_t time_ns, enum trace_event_type type,
		 int label)
{
	struct trace_event event = { time_ns, type, .rank = label, .is_local = label == 'L' };

	assert_int_equal(reorder_queue_push(queue, &event), 0);
}

static void add_label(void *labels, const struct trace_event *event)
{
	buf_printf(labels, "%c", event->rank);
}

static void assert_flushes(struct reorder_queue *queue, uint64_t watermark_ns, const char *expected)
{
	AUTO_BUF struct buf labels = { 0 };

	reorder_queue_flush(queue, watermark_ns, add_label, &labels);
	assert_string_equal(buf_str(&labels), expected);
}

TEST(events_leave_in_time_order_up_to_the_watermark)
{
	AUTO_QUEUE struct reorder_queue queue = { 0 };

	assert_flushes(&queue, 100, "");
	push(&queue, 40, TRACE_ENTER, 'e');
	push(&queue, 20, TRACE_ENTER, 'b');
	push(&queue, 21, TRACE_ENTER, 'c');
	push(&queue, 10, TRACE_ENTER, 'a');
	assert_flushes(&queue, 9, "");
	assert_flushes(&queue, 20, "ab");
	push(&queue, 30, TRACE_ENTER, 'd');
	push(&queue, 40, TRACE_ENTER, 'f');
	assert_flushes(&queue, UINT64_MAX, "cdef");
	assert_int_equal(queue.count, 0);
}

static void check_ties(enum reorder_queue_ties ties, const char *expected)
{
	AUTO_QUEUE struct reorder_queue queue = { ties };

	push(&queue, 5, TRACE_GAP_BEGIN, 'g');
	push(&queue, 5, TRACE_ENTER, 'e');
	push(&queue, 5, TRACE_WAKEUP, 'L');
	push(&queue, 5, TRACE_IPI_SENT, 'i');
	push(&queue, 5, TRACE_WAKEUP, 'w');
	assert_flushes(&queue, 5, expected);
}

TEST(equal_times_follow_the_queues_rule)
{
	check_ties(REORDER_TIES_AS_PUSHED, "geLiw");
	check_ties(REORDER_TIES_OTHER_CPUS_FIRST, "iwgeL");
}

struct order {
	struct trace_event last;
	int count;
};

static void check_order(void *context, const struct trace_event *event)
{
	struct order *order = context;

	assert_true(event->time_ns > order->last.time_ns ||
		    (event->time_ns == order->last.time_ns && event->rank > order->last.rank));
	order->last = *event;
	order->count++;
}

TEST(random_events_all_come_out_sorted_and_a_burst_leaves_no_memory)
{
	AUTO_QUEUE struct reorder_queue queue = { 0 };
	struct order order = { 0 };
	uint64_t seed = 1;
	int pushed = 0;

	for (uint64_t watermark_ns = 0; watermark_ns < 5000; watermark_ns += 100) {
		int count = watermark_ns == 1000 ? 20000 : 50;

		reorder_queue_flush(&queue, watermark_ns, check_order, &order);
		for (int i = 0; i < count; i++)
			push(&queue, watermark_ns + random_between(&seed, 1, 300), TRACE_SWITCH,
			     ++pushed);
	}
	assert_true(queue.capacity <= 1024);
	reorder_queue_flush(&queue, UINT64_MAX, check_order, &order);
	assert_int_equal(order.count, pushed);
}

TEST(every_event_type_has_a_row_and_no_mark_may_be_dropped)
{
	FOR_EACH(traits, trace_event_traits, TRACE_EVENT_TYPES) {
		assert_int_not_equal(traits->origin, TRACE_ORIGIN_MISSING);
		assert_false(traits->origin == TRACE_ORIGIN_MARK && traits->may_be_dropped);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(events_leave_in_time_order_up_to_the_watermark),
		RUN(equal_times_follow_the_queues_rule),
		RUN(random_events_all_come_out_sorted_and_a_burst_leaves_no_memory),
		RUN(every_event_type_has_a_row_and_no_mark_may_be_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
