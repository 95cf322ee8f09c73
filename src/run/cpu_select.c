/* The defaults for -c and -H, and the checks of what the user gave for them. */

#include "run/cpu_select.h"

#include <string.h>

#include "host/cgroup.h"
#include "noise/stream/workload.h"

int cpu_select_read_limits(struct cpu_select_limits *out, struct error *err)
{
	struct cpuset every_cpu, affinity, allowed;
	int rc = cpuset_get_affinity(0, &affinity);

	/* The kernel trims the mask to our cpuset, and has no reason to move us meanwhile. */
	memset(&every_cpu, 0xff, sizeof(every_cpu));
	if (rc == 0)
		rc = cpuset_set_affinity(0, &every_cpu);
	if (rc == 0)
		rc = cpuset_get_affinity(0, &allowed);
	if (rc == 0)
		rc = cpuset_set_affinity(0, &affinity);
	if (rc < 0)
		return error_system(err, -rc, "cannot read or set our CPU affinity");
	out->affinity = affinity;
	out->allowed = allowed;
	return 0;
}

/* Those of `cpus` that a probe can get to: in our cpuset, or in a partition that it can join. */
static struct cpuset reachable(const struct host *host, const struct cpu_select_limits *limits,
			       const struct cpuset *cpus)
{
	struct cpuset partitions = cgroup_partition_cpus(host->root);
	struct cpuset open = cpuset_union(&limits->allowed, &partitions);

	return cpuset_common(cpus, &open);
}

/*
 * The CPU to keep for housekeeping: a free one if enough others are free, and if possible none that
 * a real-time thread may never yield.
 */
static int pick_kept_cpu(const struct cpu_select_limits *limits, const struct cpuset *usable)
{
	struct cpuset idle = cpuset_minus(usable, &limits->occupied);
	struct cpuset yielding = cpuset_minus(usable, &limits->rt_busy);

	if (cpuset_count(&idle) > 2)
		return cpuset_next(&idle, 0);
	return cpuset_next(cpuset_is_empty(&yielding) ? usable : &yielding, 0);
}

static struct cpuset default_cpus(const struct run_request *request, const struct host *host,
				  const struct cpu_select_limits *limits)
{
	struct cpuset quiet = reachable(host, limits, &host->quiet);
	struct cpuset usable = cpuset_common(&limits->affinity, &host->online);
	struct cpuset kept = request->cpus.housekeeping;

	if (workload_is_named(&request->options.passive) ||
	    (request->cpus.defaults_to_all && run_is_passive(request)))
		return host->online;
	if (request->cpus.defaults_to_all)
		return reachable(host, limits, &host->online);

	quiet = cpuset_minus(&quiet, &kept);

	/* A container may have only isolated CPUs, and then we need one of them for ourselves. */
	struct cpuset others = cpuset_minus(&limits->allowed, &quiet);
	if (!cpuset_is_empty(&quiet) && cpuset_overlaps(&others, &host->online))
		return quiet;
	if (cpuset_is_empty(&kept))
		kept = host_core_of(host, pick_kept_cpu(limits, &usable));

	struct cpuset rest = cpuset_minus(&usable, &kept);
	return cpuset_is_empty(&rest) ? usable : rest;
}

/* The CPUs on which we disturb the measured ones least. `avoid` goes from strict to lax. */
static struct cpuset default_housekeeping(const struct host *host,
					  const struct cpu_select_limits *limits,
					  const struct cpuset *measured)
{
	struct cpuset cores = { 0 };

	CPUSET_FOR_EACH(cpu, measured) {
		struct cpuset core = host_core_of(host, cpu);
		cores = cpuset_union(&cores, &core);
	}

	cores = cpuset_union(&cores, &host->quiet);

	const struct cpuset avoid[] = { cpuset_union(&cores, &limits->occupied), cores,
					cpuset_union(measured, &host->quiet), host->quiet,
					*measured };
	const struct cpuset *const within[] = { &limits->affinity, &limits->allowed };
	for (size_t i = 0; i < ARRAY_SIZE(avoid); i++)
		for (size_t j = 0; j < ARRAY_SIZE(within); j++) {
			struct cpuset left = cpuset_minus(within[j], &avoid[i]);

			left = cpuset_minus(&left, &limits->rt_busy);

			struct cpuset unoccupied = cpuset_minus(&left, &limits->occupied);
			if (!cpuset_is_empty(&unoccupied))
				left = unoccupied;
			if (cpuset_overlaps(&left, measured))
				return cpuset_of(cpuset_next(&left, 0)); /* disturb only one */
			if (!cpuset_is_empty(&left))
				return left;
		}
	return limits->affinity;
}

static int check_cpus(const struct host *host, const struct cpuset *cpus, const struct cpuset *open,
		      const struct cpu_select_limits *limits, struct error *err)
{
	struct cpuset closed = cpuset_minus(cpus, open);
	int rc = host_check_online(host, cpus, err);

	if (rc == 0 && !cpuset_is_empty(&closed))
		return error_set(err, EPERM, "cannot use %s: our cpuset allows only %s",
				 cpuset_label(&closed).text, cpuset_label(&limits->allowed).text);
	return rc;
}

int cpu_select(const struct run_request *request, const struct host *host,
	       const struct cpu_select_limits *limits, struct cpu_selection *out, struct error *err)
{
	/* In a cgroup of the user's choice, a probe may reach CPUs that we cannot. */
	struct cpuset open = request->options.loop.cgroup || run_is_passive(request)
				     ? host->online
				     : reachable(host, limits, &host->online);
	int rc = check_cpus(host, &request->cpus.measured, &open, limits, err);

	if (rc < 0)
		return error_wrap(err, rc, "-c");
	rc = check_cpus(host, &request->cpus.housekeeping, &limits->allowed, limits, err);
	if (rc < 0)
		return error_wrap(err, rc, "-H");
	out->cpus = cpuset_is_empty(&request->cpus.measured) ? default_cpus(request, host, limits)
							     : request->cpus.measured;
	if (cpuset_is_empty(&out->cpus))
		return error_set(err, ENODEV, "none of the CPUs that we may use is online");
	out->has_default_cpus =
		cpuset_is_empty(&request->cpus.measured) && cpuset_count(&out->cpus) > 1;

	struct cpuset busy = out->cpus;
	if (workload_is_named(&request->options.passive) &&
	    cpuset_is_empty(&request->cpus.measured)) {
		struct cpuset free = cpuset_minus(&limits->allowed, &limits->workload_allowed);

		free = cpuset_minus(&free, &host->quiet);
		busy = cpuset_is_empty(&free) ? limits->workload_used : limits->workload_allowed;
	}
	out->housekeeping = cpuset_is_empty(&request->cpus.housekeeping)
				    ? default_housekeeping(host, limits, &busy)
				    : request->cpus.housekeeping;
	return 0;
}
