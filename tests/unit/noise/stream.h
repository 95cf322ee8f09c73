/* Builds the events of a CPU whose measuring thread is PROBE. */
#pragma once

#include "unit.h"

#include "noise/stream/cpu_queue.h"

#define PROBE 100
#define IDLE 0

static inline struct cause_id named(enum cause_kind kind, const char *name)
{
	struct cause_id id = { .kind = kind };

	STR_COPY(id.name, name);
	return id;
}

static inline struct cause_id thread(pid_t tid)
{
	struct cause_id id = { .kind = CAUSE_THREAD, .task.host_tid = tid };

	STR_FORMAT(id.name, "t%d", tid);
	return id;
}

static inline struct trace_event event_of(enum trace_event_type type, uint64_t time_ns,
					  pid_t running, struct cause_id cause)
{
	struct trace_event event = {
		.type = type,
		.time_ns = time_ns,
		.cause = cause,
		.task = { .ids = { running, running, running }, .is_measuring = running == PROBE },
		.is_to_measuring = type == TRACE_SWITCH && cause.task.host_tid == PROBE,
	};

	STR_COPY(event.task.name, thread(running).name);
	return event;
}

static inline const struct cause *find_cause(const struct noise_cpu *cpu, const char *name)
{
	static const struct cause none;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (str_equal(cause->id.name, name))
			return cause;
	return &none;
}

static inline void assert_adds_up(const struct noise_cpu *cpu)
{
	uint64_t sum_ns = 0;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		sum_ns += cause->total_ns;
	assert_int_equal(sum_ns, cpu->noise_ns);
	FOR_EACH(gap, cpu->worst, cpu->worst_count) {
		sum_ns = 0;
		FOR_EACH(link, gap->chain, gap->chain_count)
			sum_ns += link->duration_ns;
		assert_int_equal(sum_ns, gap->duration_ns);
		assert_in_range(gap->chain_count, 1, NOISE_CHAIN_LIMIT);
	}
}
