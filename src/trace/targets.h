/* The CPUs whose events are wanted, and the measuring thread of each. */
#pragma once

#include "base/cpuset.h"
#include "host/tasks.h"
#include "trace/thread_set.h"

struct trace_target {
	int cpu;
	/*
	 * The measuring thread; a number that is not known is 0. Whoever starts the thread fills
	 * this in. Inside a PID namespace, the source adds the host_tid once it has seen the
	 * thread.
	 */
	struct task_ids measurer;
};

struct trace_targets {
	struct cpuset cpus;
	struct trace_target *list; /* ascending */
	size_t count;
	struct trace_target **by_cpu;
	int cpu_limit;		    /* the size of `by_cpu` */
	struct thread_set workload; /* passive mode: the watched threads, which the engine keeps */
};

/* Returns 0 or -ENOMEM. */
int trace_targets_init(struct trace_targets *targets, const struct cpuset *cpus);
/* Accepts a zeroed one. */
void trace_targets_free(struct trace_targets *targets);

/* NULL if the CPU is not a target. Any number is safe, as it may come from a trace record. */
static inline struct trace_target *trace_targets_find(const struct trace_targets *targets,
						      int64_t cpu)
{
	return cpu >= 0 && cpu < targets->cpu_limit ? targets->by_cpu[cpu] : NULL;
}
