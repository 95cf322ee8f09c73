/* The list of traced CPUs, with an index by CPU number. */

#include "trace/targets.h"

int trace_targets_init(struct trace_targets *targets, const struct cpuset *cpus)
{
	int cpu_limit = 0;

	CPUSET_FOR_EACH(cpu, cpus)
		cpu_limit = cpu + 1;

	AUTO_FREE struct trace_target *list = calloc(cpuset_count(cpus) + 1, sizeof(*list));
	AUTO_FREE struct trace_target **by_cpu =
		calloc(cpu_limit + 1, sizeof(struct trace_target *));
	size_t count = 0;

	if (!list || !by_cpu)
		return -ENOMEM;
	CPUSET_FOR_EACH(cpu, cpus) {
		list[count].cpu = cpu;
		by_cpu[cpu] = &list[count++];
	}
	*targets = (struct trace_targets){ *cpus, MOVE(list), count, MOVE(by_cpu), cpu_limit };
	return 0;
}

void trace_targets_free(struct trace_targets *targets)
{
	free(targets->list);
	free(targets->by_cpu);
	*targets = (struct trace_targets){ 0 };
}
