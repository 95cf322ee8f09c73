/* Decides whether a thread is pinned, so that it cannot move out of a probe's way. */
#pragma once

#include "host/host.h"

/*
 * A thread that last ran on `last_cpu` is pinned to `cpu` if that is the only CPU that it may use,
 * if it is there and no load balancing would move it, or if it has been confined to CPUs that are
 * all among `probed`.
 */
static inline bool pinning_holds(const struct host *host, const struct cpuset *affinity,
				 int last_cpu, int cpu, const struct cpuset *probed)
{
	struct cpuset usable = cpuset_common(affinity, &host->online);
	struct cpuset unprobed = cpuset_minus(&usable, probed);

	if (cpuset_count(&usable) == 1)
		return cpuset_has(&usable, cpu);
	if (cpu == last_cpu && cpuset_has(&host->isolated, cpu))
		return cpuset_has(&usable, cpu);
	return cpuset_has(&usable, cpu) && cpuset_is_empty(&unprobed) &&
	       !cpuset_equal(&usable, &host->online);
}

/* With real-time probes on every CPU, even a thread that may use them all has nowhere to go. */
static inline bool pinning_holds_beside_realtime(const struct host *host,
						 const struct cpuset *affinity, int cpu,
						 const struct cpuset *probed)
{
	struct cpuset unprobed = cpuset_minus(&host->online, probed);

	return cpuset_is_empty(&unprobed) || pinning_holds(host, affinity, cpu, cpu, probed);
}
