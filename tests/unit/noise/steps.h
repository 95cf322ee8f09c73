/* Feeds one attribution step by step. Each step says how many nanoseconds pass before it. */
#pragma once

#include "stream.h"

#define TICK named(CAUSE_IRQ, "local_timer")
#define NET_RX named(CAUSE_SOFTIRQ, "NET_RX")
#define CALL named(CAUSE_IPI, "call_function_single")

static struct noise_cpu cpu;
static struct attribution *attribution;
static struct noise_period period;
static uint64_t now_ns;
static pid_t running;

#define STEP(after_ns, event_type, cause, ...)                                                     \
	do {                                                                                       \
		struct trace_event e = event_of(event_type, now_ns += (after_ns), running, cause); \
		__VA_ARGS__;                                                                       \
		attribution_feed(attribution, &e);                                                 \
	} while (0)
#define MARK(after_ns, event_type) STEP(after_ns, event_type, TICK, (void)0)

static inline void enter(uint64_t after_ns, struct cause_id cause)
{
	STEP(after_ns, TRACE_ENTER, cause,
	     e.channel = cause.kind == CAUSE_IPI ? IPI_CALL : IPI_NO_CHANNEL);
}

static inline void leave(uint64_t after_ns, struct cause_id cause)
{
	STEP(after_ns, TRACE_EXIT, cause, (void)0);
}

static inline void switch_to(uint64_t after_ns, pid_t tid, enum trace_task_state state)
{
	STEP(after_ns, TRACE_SWITCH, thread(tid), e.state = state);
	running = tid;
}

static inline void tick(uint64_t lead_ns, uint64_t inside_ns, uint64_t trail_ns)
{
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	enter(lead_ns, TICK);
	leave(inside_ns, TICK);
	MARK(trail_ns, TRACE_GAP_END);
}

static inline void visit(pid_t tid, uint64_t ns, enum trace_task_state state, const char *name)
{
	MARK(NS_PER_MS, TRACE_GAP_BEGIN);
	switch_to(500, tid, TASK_PREEMPTED);
	STEP(ns, TRACE_SWITCH, thread(PROBE), e.state = state, STR_COPY(e.task.name, name));
	running = PROBE;
	MARK(500, TRACE_GAP_END);
}

static inline bool keep_period(void *context, int number, const struct noise_period *ended)
{
	(void)context;
	(void)number;
	period = *ended;
	return false;
}

static inline int start(void **state)
{
	(void)state;
	attribution = attribution_new(&cpu, &(struct noise_observer){ .on_period = keep_period });
	running = PROBE;
	MARK(NS_PER_S, TRACE_RUN_START);
	MARK(0, TRACE_MEASURE_ON);
	return 0;
}

static inline void finish(void)
{
	assert_int_equal(attribution_finish(attribution, now_ns + 1), 0);
	assert_adds_up(&cpu);
}

static inline int stop(void **state)
{
	(void)state;
	attribution_free(attribution);
	noise_cpu_free(&cpu);
	return 0;
}

#define assert_cause(name, expected_count, expected_ns)                          \
	do {                                                                     \
		assert_int_equal(find_cause(&cpu, name)->count, expected_count); \
		assert_int_equal(find_cause(&cpu, name)->total_ns, expected_ns); \
	} while (0)
