/* Remembers each CPU's latest switches, to tell afterwards what ran there at one moment. */
#pragma once

#include "trace/event.h"

#define TASK_LOG_SWITCHES 1024

struct task_log_entry {
	uint64_t since_ns;
	pid_t tid; /* 0 is the idle thread */
	char name[TASK_NAME_SIZE];
};

/* Start from `{ 0 }`. */
struct task_log {
	struct task_log_cpu {
		struct task_log_entry *ring;
		size_t count;
	} * cpus; /* by number */
	size_t cpu_limit;
	uint64_t start_ns;  /* of the run */
	uint64_t moment_ns; /* 0 until it is chosen */
};

/* If memory runs out, the CPU's task will not be known. */
void task_log_take(struct task_log *log, int cpu, const struct trace_event *event);
/* `at_ns` counts from the start of the run. Later switches are not kept. */
void task_log_choose_moment(struct task_log *log, uint64_t at_ns);
/* NULL if it is not known. */
const struct task_log_entry *task_log_find(const struct task_log *log, int cpu);
void task_log_free(struct task_log *log);
