/*
 * A generator plays a machine, and keeps its own record of who had each nanosecond. Its events
 * reach the queues late, out of order and with holes, and every total must come out the same.
 */

#include "stream.h"

#define GAPS 300
#define ENTRY_COST_NS 700 /* what each entry and exit costs on this machine */

static const int cpu_numbers[] = { 0, 3, 1027, 8191 };
#define CPUS ARRAY_SIZE(cpu_numbers)

struct expected_cause {
	char name[CAUSE_NAME_SIZE];
	uint64_t total_ns, wakeups;
};

struct player {
	uint64_t *seed;
	uint64_t now_ns;
	pid_t running;
	bool losing, blind, knows_irq_edge;
	int spans_to_change; /* until a loss begins or ends */
	struct trace_event *events;
	size_t count, sent;
	struct expected_cause *expected;
	size_t expected_count;
};

static uint64_t pick(struct player *player, uint64_t low, uint64_t high)
{
	return random_between(player->seed, low, high);
}

static struct expected_cause *expected_of(struct player *player, const char *name)
{
	FOR_EACH(known, player->expected, player->expected_count)
		if (str_equal(known->name, name))
			return known;

	struct expected_cause *added = ARRAY_PUSH(player->expected, player->expected_count);
	assert_non_null(added);
	STR_COPY(added->name, name);
	return added;
}

static struct trace_event *emit(struct player *player, enum trace_event_type type,
				struct cause_id cause)
{
	static struct trace_event lost;
	bool is_kernels = type >= TRACE_ENTER && type <= TRACE_FUNCTION;
	struct trace_event *event =
		is_kernels && player->losing ? &lost : ARRAY_PUSH(player->events, player->count);

	assert_non_null(event);
	*event = event_of(type, player->now_ns, player->running, cause);
	if (!player->losing && (type == TRACE_SWITCH || type == TRACE_GAP_BEGIN))
		player->blind = false;
	return event;
}

static void spend(struct player *player, const char *name, uint64_t ns)
{
	expected_of(player, player->blind ? "unknown" : name)->total_ns += ns;
	player->now_ns += ns;
}

/* Time inside a traced span, in the middle of which a loss may begin or end. */
static void work(struct player *player, const char *name)
{
	spend(player, name, pick(player, 1, 50000));
	if (--player->spans_to_change > 0)
		return;
	player->losing = !player->losing;
	player->blind = true;
	emit(player, player->losing ? TRACE_LOST_BEGIN : TRACE_LOST_END, thread(0));
	player->spans_to_change = (int)pick(player, 1, player->losing ? 12 : 300);
	spend(player, name, pick(player, 1, 50000));
}

enum topology_level {
	LEVEL_SOFTIRQ,
	LEVEL_IRQ,
	LEVEL_NMI,
	LEVELS
};

static struct cause_id any_at(struct player *player, enum topology_level level)
{
	if (level == LEVEL_SOFTIRQ)
		return named(CAUSE_SOFTIRQ, pick(player, 0, 1) ? "NET_RX" : "TIMER");
	if (level == LEVEL_IRQ)
		return named(CAUSE_IRQ, pick(player, 0, 1) ? "local_timer" : "eth0");
	return named(CAUSE_NMI, "nmi");
}

/* NOLINTNEXTLINE(misc-no-recursion): one level deeper each time */
static void run_body(struct player *player, const char *name, enum topology_level lowest)
{
	work(player, name);
	while (lowest < LEVELS && pick(player, 0, 2) == 0) {
		enum topology_level level = pick(player, lowest, LEVEL_NMI);
		struct cause_id inner = any_at(player, level);

		emit(player, TRACE_ENTER, inner);
		run_body(player, inner.name, level + 1);
		emit(player, TRACE_EXIT, inner);
		work(player, name);
	}
}

static void play_threads(struct player *player)
{
	struct cause_id current = thread((pid_t)pick(player, 1, 20));

	spend(player, current.name, ENTRY_COST_NS);
	for (;;) {
		struct cause_id waking = current;

		/* Another CPU records this, in the very nanosecond of the switch. */
		STR_FORMAT(waking.name, "waker of %d", current.task.host_tid);
		emit(player, TRACE_WAKEUP, waking);
		emit(player, TRACE_SWITCH, current)->state =
			player->running == PROBE ? TASK_PREEMPTED : TASK_BLOCKED;
		player->running = current.task.host_tid;
		expected_of(player, current.name)->wakeups += !player->blind;
		run_body(player, current.name, LEVEL_SOFTIRQ);
		if (pick(player, 0, 1))
			break;
		current = thread(current.task.host_tid % 20 + 1);
	}

	bool was_blind = player->blind;
	emit(player, TRACE_SWITCH, thread(PROBE))->state = TASK_BLOCKED;
	player->running = PROBE;
	spend(player, was_blind && player->losing ? "unknown" : current.name, ENTRY_COST_NS);
}

static void play_gap(struct player *player)
{
	struct cause_id irq = any_at(player, LEVEL_IRQ);
	uint64_t shape = pick(player, 0, 9);

	player->now_ns += pick(player, 2000, NS_PER_MS);
	emit(player, TRACE_GAP_BEGIN, irq);
	if (shape == 0 || (shape == 1 && player->knows_irq_edge))
		spend(player, "unexplained", pick(player, 100000, 900000));
	if (shape > 0 && shape < 8) {
		spend(player, irq.name, ENTRY_COST_NS);
		player->knows_irq_edge |= !player->blind;
		emit(player, TRACE_ENTER, irq);
		run_body(player, irq.name, LEVEL_NMI);
		emit(player, TRACE_EXIT, irq);
		if (shape < 5)
			spend(player, irq.name, ENTRY_COST_NS);
	}
	if (shape >= 5)
		play_threads(player);
	emit(player, TRACE_GAP_END, irq);
}

/* Hands over some more events, source by source in any order, as rings would be read. */
static void deliver(struct player *player, struct cpu_queues *queues, struct cpu_queue *queue)
{
	size_t end = player->sent + pick(player, 0, 60);
	uint64_t first_source = pick(player, 0, 2);

	end = MIN(end, player->count);
	for (uint64_t turn = 0; turn < 3; turn++)
		FOR_EACH(event, player->events + player->sent, end - player->sent) {
			uint64_t source =
				(event->type >= TRACE_ENTER) + (event->type >= TRACE_WAKING);

			if (source == (first_source + turn) % 3)
				cpu_queues_push(queues, queue, event);
		}
	player->sent = end;
	queue->watermark_ns =
		end < player->count ? player->events[end].time_ns - 1 : player->now_ns;
}

static void check_totals(const struct player *player, const struct noise_cpu *cpu)
{
	assert_int_equal(cpu->count, GAPS);
	assert_adds_up(cpu);
	FOR_EACH(expected, player->expected, player->expected_count) {
		const struct cause *cause = find_cause(cpu, expected->name);
		const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);

		assert_int_equal(cause->total_ns, expected->total_ns);
		assert_int_equal(waker ? waker->count : 0, expected->wakeups);
		if (waker)
			assert_string_equal(waker->name + strlen("waker of "), expected->name + 1);
	}
}

static void play_seed(uint64_t seed)
{
	struct noise_result result = { 0 };
	struct player players[CPUS];
	struct cpu_queues queues;

	for (size_t i = 0; i < CPUS; i++) {
		struct player *player = &players[i];
		struct noise_cpu *cpu = ARRAY_PUSH(result.cpus, result.cpu_count);

		cpu->cpu = cpu_numbers[i];
		*player = (struct player){ &seed, NS_PER_S, PROBE,
					   .spans_to_change = i ? 50 : INT_MAX };
		emit(player, TRACE_RUN_START, thread(0));
		emit(player, TRACE_MEASURE_ON, thread(0));
		for (int gap = 0; gap < GAPS; gap++)
			play_gap(player);
	}
	assert_int_equal(cpu_queues_init(&queues, &result, "", NULL), 0);
	for (bool more = true; more; cpu_queues_flush(&queues, UINT64_MAX)) {
		more = false;
		for (size_t i = 0; i < CPUS; i++) {
			deliver(&players[i], &queues, cpu_queues_find(&queues, cpu_numbers[i]));
			more |= players[i].sent < players[i].count;
		}
	}
	for (size_t i = 0; i < CPUS; i++) {
		assert_int_equal(
			attribution_finish(queues.queues[i].attribution, players[i].now_ns), 0);
		check_totals(&players[i], &result.cpus[i]);
		assert_int_equal(find_cause(&result.cpus[i], "unknown")->total_ns > 0, i > 0);
		free(players[i].events);
		free(players[i].expected);
	}
	cpu_queues_free(&queues);
	noise_result_free(&result);
}

TEST(each_cause_gets_what_the_generator_put_in)
{
	for (uint64_t seed = 1; seed <= 100; seed++)
		play_seed(seed * 1000003);
}

int main(void)
{
	const struct CMUnitTest tests[] = { RUN(each_cause_gets_what_the_generator_put_in) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
