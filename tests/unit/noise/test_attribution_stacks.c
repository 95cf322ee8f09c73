/* Stacks and origins, from the events to the finished result. */

#include "steps.h"

#include "result/kernel_functions.h"
#include "result/stack_names.h"

#define TIMER named(CAUSE_SOFTIRQ, "TIMER")
#define US NS_PER_US
#define MS NS_PER_MS

/* A stack's frame is "fN", where N is its id modulo ALIAS. */
enum {
	WORK = 1,
	OTHER_WORK,
	SLEEP,
	ASKER,
	OTHER_ASKER,
	NAMELESS,
	ALIAS = 100000,
};

enum {
	TICK_FUNCTION = 0x100,
	PLANTED_FUNCTION = 0x200,
	FLUSH_FUNCTION = 0x300,
};

static struct noise_result result;

static uint32_t same_id(UNUSED void *context, uint32_t id)
{
	return id;
}

static uint32_t first_id(UNUSED void *context, uint32_t id)
{
	return id % ALIAS;
}

static int frames_of(UNUSED void *context, uint32_t id, struct frames *out)
{
	char name[16];

	STR_FORMAT(name, "f%u", id % ALIAS);
	return id == NAMELESS ? 0 : frames_add(out, name);
}

static void assert_parts_fit(const struct cause *cause)
{
	uint64_t detail_ns[RELATIONS] = { 0 }, stack_ns[RELATIONS] = { 0 };

	FOR_EACH(detail, cause->details, cause->detail_count)
		detail_ns[detail->relation] += detail->total_ns;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		stack_ns[stack->relation] += cause_stack_estimate_ns(cause, stack);
	for (int relation = 0; relation < RELATIONS; relation++) {
		assert_in_range(detail_ns[relation], 0, cause->total_ns);
		assert_in_range(stack_ns[relation], 0, cause->total_ns);
	}
	assert_in_range(cause->stack_count, 0, 2 * CAUSE_STACK_LIMIT);
}

static void finish_and_name(void)
{
	AUTO_TREE struct tree tree = tree_new();
	bool unnamed;

	finish();
	tree_put(&tree, "/proc/kallsyms",
		 "0000000000000100 t tick_nohz_handler\n0000000000000200 t planted_fn\n"
		 "0000000000000300 t flush_tlb_func\n0000000000000400 t last");
	result = (struct noise_result){ .cpus = &cpu, .cpu_count = 1 };
	assert_int_equal(
		stack_names_resolve(&result, &(struct stack_names_source){ same_id, frames_of }),
		0);
	assert_int_equal(kernel_functions_name(&result, tree.root, &unnamed), 0);
	FOR_EACH(cause, cpu.causes.causes, cpu.causes.count)
		assert_parts_fit(cause);
}

static int stop_naming(void **state)
{
	result.cpus = NULL;
	noise_result_free(&result);
	return stop(state);
}
#define RUN_NAMED(test) cmocka_unit_test_setup_teardown(test, start, stop_naming)

static uint32_t id_of(const struct frames *frames)
{
	return frames ? (uint32_t)strtoul(frames->entries->name + 1, NULL, 10) : 0;
}

static const struct cause_stack *stack_of(const char *name, enum cause_relation relation,
					  uint32_t id)
{
	static const struct cause_stack none;
	const struct cause *cause = find_cause(&cpu, name);

	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->relation == relation && id_of(&stack->frames) == id)
			return stack;
	return &none;
}

static uint64_t own_ns(const char *name, uint32_t id)
{
	return stack_of(name, RELATION_FUNCTION, id)->total_ns;
}

static void sample(uint64_t after_ns, uint32_t id, bool is_at_sleep)
{
	STEP(after_ns, TRACE_SAMPLE, TICK, e.stack = id, e.is_at_sleep = is_at_sleep);
}

static void begin_run(uint64_t after_ns, pid_t tid)
{
	MARK(after_ns, TRACE_GAP_BEGIN);
	switch_to(0, tid, TASK_PREEMPTED);
}

static void end_run(uint64_t after_ns, enum trace_task_state state)
{
	switch_to(after_ns, PROBE, state);
	MARK(0, TRACE_GAP_END);
}

/* A run of thread 7 beside a tick of 4 ms, as a source would sample it. */
static void burn(uint64_t after_ns, uint64_t ns, uint32_t id, uint32_t sleep_id)
{
	begin_run(after_ns, 7);

	uint64_t end_ns = now_ns + ns, tick_ns = (now_ns / (4 * MS) + 1) * 4 * MS;
	for (; tick_ns < end_ns; tick_ns += 4 * MS)
		sample(tick_ns - now_ns, id, false);
	sample(end_ns - now_ns, sleep_id, true);
	end_run(0, TASK_BLOCKED);
}

static void run_function(uint64_t after_ns, uint64_t function, enum trace_function_request request,
			 const char *by, uint32_t id)
{
	STEP(after_ns, TRACE_FUNCTION, named(CAUSE_THREAD, by), e.function = function,
	     e.request = request, e.stack = id);
}

TEST(time_goes_to_the_nearest_sample_and_not_to_interrupts)
{
	begin_run(MS, 7);
	sample(1 * MS, WORK, false);
	enter(0, TICK);
	leave(50 * US, TICK);
	sample(4 * MS, OTHER_WORK, false);
	sample(4 * MS, OTHER_WORK, false);
	sample(3 * MS, SLEEP, true);
	end_run(0, TASK_BLOCKED);
	finish_and_name();
	assert_int_equal(own_ns("t7", WORK), 3 * MS);
	assert_int_equal(own_ns("t7", OTHER_WORK), 9 * MS);
	assert_int_equal(stack_of("t7", RELATION_FUNCTION, OTHER_WORK)->count, 2);
	assert_int_equal(find_cause(&cpu, "t7")->stack_count, 2);
	assert_int_equal(find_cause(&cpu, "local_timer")->stack_count, 0);
	assert_int_equal(id_of(noise_result_gap_stack(&result, cpu.worst->chain->stack)),
			 OTHER_WORK);
}

TEST(a_sample_in_a_softirq_is_the_softirqs)
{
	begin_run(MS, 7);
	enter(100, NET_RX);
	sample(200 * US, WORK, false);
	leave(100 * US, NET_RX);
	end_run(100, TASK_BLOCKED);
	finish_and_name();
	assert_int_equal(own_ns("NET_RX", WORK), 300 * US);
	assert_int_equal(find_cause(&cpu, "t7")->stack_count, 0);
}

TEST(short_bursts_go_to_the_code_that_the_tick_caught)
{
	uint64_t seed = 1;

	for (int i = 0; i < 2000; i++) {
		burn(random_between(&seed, MS, 9 * MS), 300 * US, WORK, i % 10 ? 0 : SLEEP);
		if (i % 200 == 0)
			burn(MS, 30 * MS, OTHER_WORK, SLEEP);
	}
	finish_and_name();
	assert_int_equal(own_ns("t7", WORK), 2000 * 300 * US);
	assert_int_equal(own_ns("t7", OTHER_WORK), 10 * 30 * MS);
	assert_int_equal(find_cause(&cpu, "t7")->stack_count, 2);
	assert_int_equal(id_of(&find_cause(&cpu, "t7")->stacks->frames), WORK);
}

TEST(a_source_with_only_tick_samples_covers_the_runs_above_the_threshold)
{
	attribution_expect_stacks(attribution, 100 * US);
	for (int i = 0; i < 10; i++) {
		begin_run(MS, 7);
		end_run(300 * US, TASK_BLOCKED);
		begin_run(MS, 7);
		end_run(50 * US, TASK_BLOCKED);
	}
	begin_run(MS, 7);
	sample(100 * US, WORK, false);
	end_run(200 * US, TASK_BLOCKED);
	finish_and_name();
	assert_int_equal(own_ns("t7", WORK), 11 * 300 * US);
}

TEST(one_lucky_sample_does_not_stand_for_runs_that_evade_the_tick)
{
	begin_run(MS, 7);
	sample(MS, WORK, false);
	end_run(0, TASK_BLOCKED);
	for (int i = 0; i < 1000; i++)
		burn(5 * MS - now_ns % (4 * MS), MS, OTHER_WORK, i % 10 ? 0 : SLEEP);
	finish_and_name();

	const struct cause *cause = find_cause(&cpu, "t7");
	assert_int_equal(cause->stack_count, 2);
	assert_int_equal(own_ns("t7", WORK), 21 * MS);
	assert_int_equal(own_ns("t7", SLEEP), 980 * MS);
	assert_true(!cause->stacks[0].is_at_sleep && cause->stacks[1].is_at_sleep);
	assert_true(cpu.worst[1].chain->is_at_sleep);
}

TEST(time_outside_gaps_and_stacks_without_frames_are_left_out)
{
	switch_to(MS, 7, TASK_PREEMPTED);
	sample(MS, OTHER_WORK, false);
	STEP(MS, TRACE_GAP_BEGIN, TICK, e.is_cut = true);
	sample(MS, WORK, false);
	sample(2 * MS, NAMELESS, false);
	sample(2 * MS, NAMELESS, false);
	end_run(0, TASK_BLOCKED);
	finish_and_name();
	assert_int_equal(find_cause(&cpu, "t7")->stack_count, 1);
	assert_int_equal(own_ns("t7", WORK), 2 * MS);
	assert_int_equal(cpu.worst->chain->stack, 0);
	assert_int_equal(result.gap_stack_count, 0);
}

static void wake(uint64_t after_ns, enum trace_event_type type, const char *by, uint32_t id)
{
	STEP(after_ns, type, thread(7), STR_COPY(e.cause.name, by), e.stack = id);
}

TEST(a_wakers_stack_has_only_the_runs_that_it_caused)
{
	for (int i = 0; i < 4; i++) {
		wake(MS, TRACE_WAKING, "waker", i ? 0 : ASKER);
		wake(100, TRACE_WAKEUP, "waker", 0);
		begin_run(100, 7);
		end_run(500 * US, TASK_BLOCKED);
	}
	/* This wake-up takes the thread to another CPU, and the next is someone else's. */
	wake(MS, TRACE_WAKING, "waker", OTHER_ASKER);
	wake(MS, TRACE_WAKEUP, "stranger", 0);
	begin_run(100, 7);
	end_run(100 * US, TASK_BLOCKED);
	finish_and_name();

	const struct cause *cause = find_cause(&cpu, "t7");
	assert_int_equal(cause->stack_count, 1);
	assert_string_equal(cause->stacks->origin, "waker");
	assert_int_equal(stack_of("t7", RELATION_WOKEN_BY, ASKER)->total_ns, 500 * US);
	assert_int_equal(cause_stack_estimate_ns(cause, cause->stacks), 2 * MS);
	assert_int_equal(id_of(noise_result_gap_stack(&result, cpu.worst->chain->origin_stack)),
			 ASKER);
	assert_int_equal(cpu.worst[1].chain->origin_stack, 0);
}

TEST(a_senders_stack_names_the_function_that_it_sent_for)
{
	for (int i = 0; i < 3; i++) {
		if (i < 2)
			STEP(MS, TRACE_IPI_SENT, named(CAUSE_THREAD, "unmapper"),
			     e.channel = IPI_CALL, e.stack = ASKER + i * ALIAS);
		MARK(100, TRACE_GAP_BEGIN);
		enter(500, CALL);
		run_function(100, FLUSH_FUNCTION, REQUEST_NOT_KNOWN, "", 0);
		leave(1000, CALL);
		MARK(400, TRACE_GAP_END);
	}
	finish_and_name();

	const struct cause_stack *sender = cause_top_stack(find_cause(&cpu, "call_function_single"),
							   RELATION_SENT_BY, "flush_tlb_func");
	assert_non_null(sender);
	assert_string_equal(sender->origin, "unmapper");
	assert_int_equal(sender->count, 2);
	assert_int_equal(sender->total_ns, 4000);
}

static void timer_interrupt(uint64_t dependencies)
{
	MARK(MS, TRACE_GAP_BEGIN);
	enter(0, TICK);
	run_function(0, TICK_FUNCTION, REQUEST_TIMER_ARMED, "local_timer", OTHER_ASKER);
	run_function(7000, PLANTED_FUNCTION, REQUEST_TIMER_ARMED, "armer", ASKER);
	leave(2000, TICK);
	STEP(0, TRACE_TICK_STOP, TICK, e.tick_dependencies = dependencies);
	MARK(0, TRACE_GAP_END);
}

TEST(a_dependency_that_is_no_longer_reported_keeps_no_tick)
{
	timer_interrupt(1 << 1);
	now_ns += 200 * MS;
	timer_interrupt(0);
	finish_and_name();
	assert_null(cause_top_detail(find_cause(&cpu, "local_timer"), RELATION_KEPT_BY));
}

TEST(an_armer_and_a_kept_tick_have_their_functions_time)
{
	timer_interrupt(1 << 1);
	timer_interrupt(1 << 1);
	timer_interrupt(0);
	timer_interrupt(0);
	finish_and_name();

	const struct cause *cause = find_cause(&cpu, "local_timer");
	assert_int_equal(cause_top_request(cause, RELATION_ARMED_BY, "planted_fn")->total_ns, 8000);
	assert_int_equal(cause_top_stack(cause, RELATION_ARMED_BY, "planted_fn")->total_ns, 8000);
	assert_int_equal(cause_top_detail(cause, RELATION_KEPT_BY)->total_ns, 14000);
	assert_int_equal(cause->detail_count, 4);
	assert_int_equal(cause->stack_count, 1);
	assert_string_equal(cause->summary, "tick_nohz_handler (the tick) kept by perf_events "
					    "(2 of 4), planted_fn armed by armer (4 of 4)");
	assert_string_equal(cpu.worst->chain->origin, "");
}

TEST(queued_work_keeps_its_queuer_while_it_sleeps)
{
	wake(MS, TRACE_WAKEUP, "waker", 0);
	begin_run(100, 7);
	run_function(0, PLANTED_FUNCTION, REQUEST_WORK_QUEUED, "queuer", ASKER);
	end_run(9000, TASK_BLOCKED);
	begin_run(MS, 7);
	run_function(2000, FLUSH_FUNCTION, REQUEST_NOT_KNOWN, "", 0);
	end_run(4000, TASK_IDLE);
	finish_and_name();

	const struct cause_stack *queuer = stack_of("t7", RELATION_QUEUED_BY, ASKER);
	assert_string_equal(queuer->function, "planted_fn");
	assert_int_equal(queuer->count, 1);
	assert_int_equal(queuer->total_ns, 11000);
	assert_null(
		cause_top_request(find_cause(&cpu, "t7"), RELATION_QUEUED_BY, "flush_tlb_func"));
	assert_int_equal(noise_link_relation(cpu.worst->chain), RELATION_QUEUED_BY);
	assert_string_equal(cpu.worst->chain->origin, "queuer");
}

static void softirq(struct cause_id id, uint64_t ns, bool raises_itself)
{
	enter(0, id);
	if (raises_itself)
		STEP(0, TRACE_SOFTIRQ_RAISE, id, e.in_interrupt = true);
	leave(ns, id);
}

TEST(a_softirq_belongs_to_whoever_raised_it_first)
{
	begin_run(MS, 7);
	STEP(100, TRACE_SOFTIRQ_RAISE, NET_RX, e.stack = ASKER);
	enter(100, TICK);
	STEP(100, TRACE_SOFTIRQ_RAISE, NET_RX, e.in_interrupt = true);
	STEP(100, TRACE_SOFTIRQ_RAISE, TIMER, e.in_interrupt = true);
	leave(100, TICK);
	softirq(TIMER, 1000, false);
	softirq(NET_RX, 2000, true);
	softirq(NET_RX, 3000, false);
	softirq(NET_RX, 4000, false);
	STEP(100, TRACE_SOFTIRQ_RAISE, NET_RX, e.stack = ASKER);
	MARK(0, TRACE_LOST_BEGIN);
	MARK(100, TRACE_LOST_END);
	switch_to(0, 8, TASK_PREEMPTED);
	softirq(NET_RX, 8000, false);
	end_run(100, TASK_BLOCKED);
	finish_and_name();
	assert_string_equal(find_cause(&cpu, "TIMER")->summary, "raised by local_timer (1 of 1)");
	assert_string_equal(find_cause(&cpu, "NET_RX")->summary, "raised by t7 (2 of 4)");
	assert_int_equal(stack_of("NET_RX", RELATION_RAISED_BY, ASKER)->total_ns, 5000);
}

TEST(many_armers_push_out_no_function)
{
	char name[16];

	for (int i = 0; i < 100; i++) {
		STR_FORMAT(name, "armer%d", i);
		MARK(MS, TRACE_GAP_BEGIN);
		enter(0, TICK);
		run_function(0, i ? PLANTED_FUNCTION : FLUSH_FUNCTION, REQUEST_TIMER_ARMED, name,
			     0);
		leave(1000 + i, TICK);
		MARK(0, TRACE_GAP_END);
	}
	finish_and_name();
	assert_int_equal(find_cause(&cpu, "local_timer")->detail_count, 2 + CAUSE_DETAIL_LIMIT);
	assert_contains(find_cause(&cpu, "local_timer")->summary, "flush_tlb_func");
}

TEST(a_heavy_stack_survives_light_ones_other_ids_and_folding)
{
	const struct stack_names_source source = { first_id, frames_of };
	struct noise_result running_result = { .cpus = &cpu, .cpu_count = 1 };

	for (uint32_t i = 0; i < 3000; i++) {
		MARK(MS, TRACE_GAP_BEGIN);
		switch_to(0, 1000 + (pid_t)i, TASK_PREEMPTED);
		sample(60 * US, i % 3 ? 100 + i : WORK + i * ALIAS, false);
		STEP(40 * US, TRACE_SWITCH, thread(PROBE), e.state = TASK_ENDED,
		     STR_COPY(e.task.name, "cc1"));
		running = PROBE;
		MARK(0, TRACE_GAP_END);
		stack_names_keep(&running_result, &source);
	}
	finish_and_name();
	assert_int_equal(find_cause(&cpu, "cc1")->threads, 3000);
	assert_int_equal(id_of(&find_cause(&cpu, "cc1")->stacks->frames), WORK);
	assert_int_equal(own_ns("cc1", WORK), 1000 * 100 * US);
}

TEST(dropping_the_gaps_drops_only_their_stacks)
{
	struct noise_link link = { .stack = OTHER_WORK, .origin_stack = WORK };
	struct noise_gap *listed = ARRAY_PUSH(cpu.gaps, cpu.gap_count);

	assert_int_equal(noise_gap_duplicate(listed, &(struct noise_gap){ 0, 0, &link, 1 }), 0);
	burn(MS, 5 * MS, WORK, SLEEP);
	finish_and_name();
	assert_int_equal(result.gap_stack_count, 2);
	assert_int_equal(cpu.gaps->chain->origin_stack, cpu.worst->chain->stack);
	noise_result_drop_gaps(&result);
	assert_int_equal(result.gap_stack_count, 1);
	assert_int_equal(id_of(noise_result_gap_stack(&result, cpu.worst->chain->stack)), WORK);
}

static void random_step(uint64_t *seed)
{
	static const enum trace_event_type types[] = {
		TRACE_GAP_BEGIN,     TRACE_GAP_BEGIN, TRACE_GAP_END,  TRACE_ENTER,  TRACE_EXIT,
		TRACE_EXIT,	     TRACE_SWITCH,    TRACE_FUNCTION, TRACE_SAMPLE, TRACE_SAMPLE,
		TRACE_SOFTIRQ_RAISE, TRACE_TICK_STOP, TRACE_WAKING,   TRACE_WAKEUP, TRACE_IPI_SENT,
	};
	const struct cause_id handlers[] = { TICK, NET_RX, CALL, named(CAUSE_NMI, "nmi") };
	enum trace_event_type type = types[random_between(seed, 0, ARRAY_SIZE(types) - 1)];
	bool is_thread = type == TRACE_SWITCH || type == TRACE_WAKING || type == TRACE_WAKEUP;
	struct cause_id cause = is_thread ? thread((pid_t)random_between(seed, 0, 4) * 50)
					  : handlers[random_between(seed, 0, 3)];
	struct trace_event event =
		event_of(type, now_ns += random_between(seed, 0, 200 * US), running, cause);

	event.stack = random_between(seed, 0, 1ULL << random_between(seed, 0, 8));
	event.function = 0x100 * random_between(seed, 1, 3);
	event.request = random_between(seed, 0, 2);
	event.is_local = random_between(seed, 0, 1);
	if (type == TRACE_TICK_STOP)
		event.tick_dependencies = random_between(seed, 0, 255);
	if (type == TRACE_SAMPLE)
		event.is_at_sleep = random_between(seed, 0, 1);
	if (type == TRACE_ENTER || type == TRACE_IPI_SENT)
		event.channel = cause.kind == CAUSE_IPI ? IPI_CALL : IPI_NO_CHANNEL;
	if (type == TRACE_SWITCH) {
		event.state = random_between(seed, TASK_PREEMPTED, TASK_IDLE);
		running = cause.task.host_tid;
	}
	attribution_feed(attribution, &event);
}

/* Short streams forget no stack, so any time that is counted twice shows. A long one is bounded. */
TEST(no_stream_gives_the_parts_more_than_the_whole)
{
	size_t stacks = 0;

	for (uint64_t round = 1; round <= 300; round++) {
		uint64_t seed = round * 1000003;

		attribution_expect_stacks(attribution, round % 2 * 100 * US);
		for (int i = 0; i < (round == 1 ? 100000 : 100); i++)
			random_step(&seed);
		finish_and_name();
		FOR_EACH(cause, cpu.causes.causes, cpu.causes.count)
			stacks += cause->stack_count;
		stop_naming(state);
		start(state);
	}
	assert_true(stacks > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_NAMED(time_goes_to_the_nearest_sample_and_not_to_interrupts),
		RUN_NAMED(a_sample_in_a_softirq_is_the_softirqs),
		RUN_NAMED(short_bursts_go_to_the_code_that_the_tick_caught),
		RUN_NAMED(a_source_with_only_tick_samples_covers_the_runs_above_the_threshold),
		RUN_NAMED(one_lucky_sample_does_not_stand_for_runs_that_evade_the_tick),
		RUN_NAMED(time_outside_gaps_and_stacks_without_frames_are_left_out),
		RUN_NAMED(a_wakers_stack_has_only_the_runs_that_it_caused),
		RUN_NAMED(a_senders_stack_names_the_function_that_it_sent_for),
		RUN_NAMED(a_dependency_that_is_no_longer_reported_keeps_no_tick),
		RUN_NAMED(an_armer_and_a_kept_tick_have_their_functions_time),
		RUN_NAMED(queued_work_keeps_its_queuer_while_it_sleeps),
		RUN_NAMED(a_softirq_belongs_to_whoever_raised_it_first),
		RUN_NAMED(many_armers_push_out_no_function),
		RUN_NAMED(a_heavy_stack_survives_light_ones_other_ids_and_folding),
		RUN_NAMED(dropping_the_gaps_drops_only_their_stacks),
		RUN_NAMED(no_stream_gives_the_parts_more_than_the_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
