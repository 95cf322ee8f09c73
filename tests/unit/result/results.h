/* Small results that are built in memory. */
#pragma once

#include "result/run.h"
#include "unit.h"

/* Appends a CPU that the probe measured. The pointer lasts until the next CPU is added. */
static inline struct noise_cpu *add_cpu(struct result *result, int number, uint64_t runtime_ns)
{
	struct noise_cpu *cpu = ARRAY_PUSH(result->noise.cpus, result->noise.cpu_count);

	assert_non_null(cpu);
	cpu->cpu = number;
	cpu->runtime_ns = runtime_ns;
	STR_COPY(cpu->engine, "probe");
	STR_COPY(result->noise.engine, "probe");
	result->noise.duration_ns = MAX(result->noise.duration_ns, runtime_ns);
	return cpu;
}

static inline struct cause_id thread_id(const char *name, int tid)
{
	struct cause_id id = { .kind = CAUSE_THREAD, .task = { .tid = tid, .host_tid = tid } };

	STR_COPY(id.name, name);
	return id;
}

/* Appends a cause that made one gap of that length. */
static inline struct cause *add_cause(struct noise_cpu *cpu, struct cause_id id, uint64_t total_ns)
{
	struct cause *cause = ARRAY_PUSH(cpu->causes.causes, cpu->causes.count);

	assert_non_null(cause);
	*cause = (struct cause){ .id = id, .count = 1, .total_ns = total_ns, .max_ns = total_ns };
	cpu->count++;
	cpu->noise_ns += total_ns;
	cpu->max_ns = MAX(cpu->max_ns, total_ns);
	return cause;
}

/* Appends a step of 1 ms to the timeline. */
static inline void add_step(struct noise_cpu *cpu, uint64_t max_ns, struct cause_id leader)
{
	struct noise_step *step = ARRAY_PUSH(cpu->timeline, cpu->timeline_count);

	assert_non_null(step);
	*step = (struct noise_step){ NS_PER_MS, max_ns, max_ns, leader };
	cpu->step_ns = NS_PER_MS;
}
