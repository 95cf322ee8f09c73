/* Works out an event's scope from the CPUs that its PMU lists. */
#include "perf/scope.h"

#include <string.h>

/* The platform's energy is one figure, which the PMU offers on every socket. */
static bool is_platform_wide(const struct event *event)
{
	return strstr(event->name, "energy-psys");
}

/* How many objects hold one of `cpus`. */
static int objects_met(const struct topology *topology, enum topology_level level,
		       const struct cpuset *cpus)
{
	struct cpuset objects = { 0 };

	CPUSET_FOR_EACH(cpu, cpus)
		cpuset_add(&objects, topology_object_of(topology, level, cpu));
	return cpuset_count(&objects);
}

enum topology_level scope_of(const struct topology *topology, const struct event *event)
{
	static const enum topology_level coarse_first[] = { LEVEL_SOCKET, LEVEL_DIE,
							    LEVEL_LLC,	  LEVEL_MEMORY_DOMAIN,
							    LEVEL_CORE,	  LEVEL_HWTHREAD };
	struct cpuset pmu_cpus = { 0 };

	FOR_EACH(part, event->parts, event->part_count)
		if (part->pmu && part->pmu->is_uncore)
			pmu_cpus = cpuset_union(&pmu_cpus, &part->cpus);

	int count = cpuset_count(&pmu_cpus);
	if (!count)
		return event->is_per_package ? LEVEL_DIE : LEVEL_HWTHREAD;
	if (is_platform_wide(event))
		return LEVEL_NODE;
	/* The scope is the level that has exactly one of the PMU's CPUs in each object. */
	FOR_EACH(level, coarse_first, ARRAY_SIZE(coarse_first))
		if (objects_met(topology, *level, &pmu_cpus) == count &&
		    topology->levels[*level].count == (size_t)count)
			return *level;
	bool covers_sockets = (size_t)objects_met(topology, LEVEL_SOCKET, &pmu_cpus) ==
			      topology->levels[LEVEL_SOCKET].count;
	return count > 1 && covers_sockets ? LEVEL_SOCKET : LEVEL_NODE;
}

bool scope_fits(const struct topology *topology, const struct event *event,
		enum topology_level level)
{
	enum topology_level scope = scope_of(topology, event);

	return event->is_snapshot ? level == scope : topology_nests(topology, scope, level);
}

struct cpuset scope_cpus(const struct topology *topology, const struct event *event,
			 const struct event_part *part, const struct cpuset *wanted)
{
	enum topology_level scope = scope_of(topology, event);
	bool once_each = event->is_per_package || is_platform_wide(event);
	struct cpuset objects = { 0 }, cpus = { 0 };

	CPUSET_FOR_EACH(cpu, wanted)
		cpuset_add(&objects, topology_object_of(topology, scope, cpu));
	CPUSET_FOR_EACH(cpu, &part->cpus) {
		int object = topology_object_of(topology, scope, cpu);

		if (cpuset_has(&objects, object))
			cpuset_add(&cpus, cpu);
		if (once_each)
			cpuset_remove(&objects, object);
	}
	return cpus;
}
