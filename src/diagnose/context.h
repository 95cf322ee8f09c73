/* What all findings of one report are drawn from: the machine, the run if any, and one plan. */
#pragma once

#include "diagnose/isolation_plan.h"

struct diagnose_context {
	const struct host *host;
	const struct task_view *tasks;
	const struct noise_result *noise; /* NULL in an audit without a run */
	struct isolation_plan plan;

	/* Private. Finding RCU's threads takes a walk through /proc, so it is done at most once. */
	bool has_sought_offloaders, has_rcu_offloaders;
};

/* `noise` may be NULL. The context owns nothing, and its arguments must outlive it. */
struct diagnose_context diagnose_context_make(const struct host *host,
					      const struct task_view *tasks,
					      const struct noise_result *noise,
					      const struct cpuset *cpus, enum cpu_choice choice);

/* False if the thread has exited, or if this /proc does not show it. */
bool diagnose_read_task(const struct diagnose_context *context, const struct task_ids *ids,
			struct task *out);

/* Whether the run's probe had a real-time priority. */
bool diagnose_is_probe_realtime(const struct diagnose_context *context);
/* Whether the probe, or any watched thread, has a real-time priority. */
bool diagnose_is_realtime(const struct diagnose_context *context);

/* Whether the kernel has threads that run offloaded RCU callbacks. */
bool diagnose_has_rcu_offloaders(struct diagnose_context *context);
/* With CONFIG_RCU_NOCB_CPU_DEFAULT_ALL, all CPUs are offloaded until a boot option names some. */
bool diagnose_rcu_offloads_all(struct diagnose_context *context);
/* The CPUs whose RCU callbacks run in movable threads. */
struct cpuset diagnose_rcu_offloaded_cpus(struct diagnose_context *context);
