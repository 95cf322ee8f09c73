#include "measure/plan.h"

#include <string.h>

#include "base/duration.h"
#include "host/cgroup.h"
#include "host/cputime.h"

#define LOOK_NS (200 * NS_PER_MS)

int plan_read_limits(struct plan_limits *out, struct error *err)
{
	struct cpuset all;
	int rc = cpuset_get_affinity(0, &out->affinity);

	/* The kernel trims the mask to our cpuset, and has no reason to move us meanwhile. */
	memset(&all, 0xff, sizeof(all));
	if (rc == 0)
		rc = cpuset_set_affinity(0, &all);
	if (rc == 0)
		rc = cpuset_get_affinity(0, &out->allowed);
	if (rc == 0)
		rc = cpuset_set_affinity(0, &out->affinity);
	return rc < 0 ? error_system(err, -rc, "cannot read or set our CPU affinity") : 0;
}

/* Those of `cpus` that a probe can get to: in our cpuset, or in a partition that it can join. */
static struct cpuset reachable(const struct host *host, const struct plan_limits *limits,
			       const struct cpuset *cpus)
{
	struct cpuset partitions = cgroup_partition_cpus(host->root);
	struct cpuset open = cpuset_union(&limits->allowed, &partitions);

	return cpuset_common(cpus, &open);
}

static struct cpuset default_cpus(const struct measure_request *request, const struct host *host,
				  const struct plan_limits *limits)
{
	struct cpuset quiet = reachable(host, limits, &host->quiet);
	struct cpuset usable = cpuset_common(&limits->affinity, &host->online);
	struct cpuset kept = request->housekeeping;

	if (request->defaults_to_all)
		return reachable(host, limits, &host->online);

	quiet = cpuset_minus(&quiet, &kept);
	if (!cpuset_is_empty(&quiet))
		return quiet;
	if (cpuset_is_empty(&kept))
		kept = host_core_of(host, cpuset_next(&usable, 0));

	struct cpuset rest = cpuset_minus(&usable, &kept);
	return cpuset_is_empty(&rest) ? usable : rest;
}

/* The farthest from the measured CPUs that we can get. */
static struct cpuset default_housekeeping(const struct host *host, const struct plan_limits *limits,
					  const struct cpuset *measured)
{
	struct cpuset cores = { 0 };

	CPUSET_FOR_EACH(cpu, measured) {
		struct cpuset core = host_core_of(host, cpu);
		cores = cpuset_union(&cores, &core);
	}

	const struct cpuset avoid[] = { cpuset_union(&cores, &host->quiet),
					cpuset_union(measured, &host->quiet), host->quiet,
					*measured };
	const struct cpuset *const within[] = { &limits->affinity, &limits->allowed };
	for (size_t i = 0; i < ARRAY_SIZE(avoid); i++)
		for (size_t j = 0; j < ARRAY_SIZE(within); j++) {
			struct cpuset left = cpuset_minus(within[j], &avoid[i]);

			if (cpuset_overlaps(&left, measured))
				return cpuset_of(cpuset_next(&left, 0)); /* disturb only one */
			if (!cpuset_is_empty(&left))
				return left;
		}
	return cpuset_of(cpuset_next(&limits->affinity, 0));
}

static int check_cpus(const struct host *host, const struct cpuset *cpus, const struct cpuset *open,
		      const struct plan_limits *limits, struct error *err)
{
	struct cpuset closed = cpuset_minus(cpus, open);
	int rc = host_check_online(host, cpus, err);

	if (rc == 0 && !cpuset_is_empty(&closed))
		return error_set(err, EPERM, "cannot use %s: our cpuset allows only %s",
				 cpuset_label(&closed).text, cpuset_label(&limits->allowed).text);
	return rc;
}

int plan_choose(const struct measure_request *request, const struct host *host,
		const struct plan_limits *limits, struct plan *out, struct error *err)
{
	/* In a cgroup of the user's choice, a probe may reach CPUs that we cannot. */
	struct cpuset open =
		request->cgroup ? host->online : reachable(host, limits, &host->online);
	int rc = check_cpus(host, &request->cpus, &open, limits, err);

	if (rc < 0)
		return error_wrap(err, rc, "-c");
	rc = check_cpus(host, &request->housekeeping, &limits->allowed, limits, err);
	if (rc < 0)
		return error_wrap(err, rc, "-H");
	out->cpus = cpuset_is_empty(&request->cpus) ? default_cpus(request, host, limits)
						    : request->cpus;
	if (cpuset_is_empty(&out->cpus))
		return error_set(err, ENODEV, "none of the CPUs that we may use is online");
	out->housekeeping = cpuset_is_empty(&request->housekeeping)
				    ? default_housekeeping(host, limits, &out->cpus)
				    : request->housekeeping;
	return 0;
}

struct occupant {
	int percent; /* 0 if the CPU is free */
	pid_t id;
	char name[TASK_NAME_SIZE];
};

struct look {
	struct noise_result *result;
	struct occupant *occupants; /* one for each of its CPUs */
	pid_t our_id;
};

static void spot_occupant(void *context, pid_t id, const struct task *task)
{
	struct look *look = context;
	const struct noise_cpu *cpu = noise_result_cpu(look->result, task->cpu);

	if (task->state != 'R' || !cpu || id == look->our_id)
		return;

	/* Kernel threads queue up behind a thread that never yields, and are not the occupant. */
	struct occupant *occupant = &look->occupants[cpu - look->result->cpus];
	if (task->is_kernel && occupant->id)
		return;
	occupant->id = id;
	STR_COPY(occupant->name, task->name);
}

static int busy_percent(const struct cputime *before, const struct cputime *after, uint64_t ns)
{
	/* Idle time is exact where busy time is sampled by the tick, so it decides. */
	if (!before || !after || after->busy_ns <= before->busy_ns)
		return 0;

	int64_t free_ns = (int64_t)(after->idle_ns - before->idle_ns) +
			  (int64_t)(after->steal_ns - before->steal_ns);
	return (int)(100 - MIN(MAX(free_ns, 0) * 100 / (int64_t)ns, 100));
}

int plan_skip_occupied(const struct task_view *tasks, struct noise_result *result,
		       struct error *err)
{
	AUTO_CPUTIMES struct cputimes before = { 0 };
	AUTO_CPUTIMES struct cputimes after = { 0 };
	AUTO_FREE struct occupant *occupants = calloc(result->cpu_count, sizeof(*occupants));
	int rc = occupants ? cputimes_read(tasks->root, &before) : -ENOMEM;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	bool any = false;

	sleep_ns(LOOK_NS);

	uint64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	if (rc == 0)
		rc = cputimes_read(tasks->root, &after);
	if (rc < 0)
		return error_system(err, -rc,
				    "cannot tell whether the CPUs are in use (--force skips that): "
				    "%s/proc/stat",
				    tasks->root);
	for (size_t i = 0; i < result->cpu_count; i++) {
		int cpu = result->cpus[i].cpu;
		int percent = busy_percent(cputimes_find(&before, cpu), cputimes_find(&after, cpu),
					   elapsed_ns);

		occupants[i].percent = percent > 50 ? percent : 0;
		any |= percent > 50;
	}
	if (any)
		task_for_each(tasks, spot_occupant,
			      &(struct look){ result, occupants, tasks->our_id });
	for (size_t i = 0; i < result->cpu_count; i++) {
		char who[64] = "";

		if (occupants[i].id)
			STR_FORMAT(who, " (thread \"%s\", %d, was there)", occupants[i].name,
				   occupants[i].id);
		if (occupants[i].percent)
			STR_FORMAT(
				result->cpus[i].not_measured,
				"it is occupied: other work used %d%% of it%s, and a probe would "
				"take time from that; --force probes it anyway",
				occupants[i].percent, who);
	}
	return 0;
}
