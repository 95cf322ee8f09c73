/* Measures how busy the other hardware threads of a CPU's core were, from /proc/stat. */

#include "base/duration.h"
#include "contention/internal.h"

/* /proc/stat moves in steps of 10 ms. */
#define SHORTEST_SPAN_NS (100 * NS_PER_MS)

/* Sets `*busy` to a share of the interval, or returns why that is not known. */
static const char *read_load(const struct contention *contention, const struct cputimes *before,
			     int cpu, double *busy)
{
	const struct cputime *then = cputimes_find(before, cpu);
	const struct cputime *now = cputimes_find(&contention->times, cpu);
	uint64_t steal_ns;

	if (contention->span_ns < SHORTEST_SPAN_NS)
		return "the run was too short to measure its load";
	if (!then || !now || now->busy_ns + now->idle_ns == then->busy_ns + then->idle_ns)
		return "/proc/stat does not show its load";
	cputime_steal_between(then, now, contention->span_ns, &steal_ns);

	/* The kernel counts idle time exactly, but only samples busy time at each tick. */
	uint64_t free_ns = now->idle_ns - MIN(now->idle_ns, then->idle_ns) + steal_ns;
	*busy = 1 - (double)free_ns / (double)contention->span_ns;
	return NULL;
}

/* A sibling that runs one of our probes is left out, since its load is ours. */
static struct cpuset siblings_of(const struct contention *contention, int cpu)
{
	const struct topology *topology = &contention->machine.topology;
	struct cpuset core = topology_cpus_of(topology, LEVEL_CORE,
					      topology_object_of(topology, LEVEL_CORE, cpu));

	cpuset_remove(&core, cpu);
	return cpuset_minus(&core, &contention->request.probed);
}

void contention_read_siblings(struct contention *contention, struct noise_result *result)
{
	struct error *missing = &contention->missing[CONTENTION_SIBLING];
	AUTO_CPUTIMES struct cputimes before = contention->times;

	contention->times = (struct cputimes){ 0 };
	cputimes_read(contention->request.root, &contention->times);
	missing->text[0] = '\0';
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		struct result_optional_double *busiest = &cpu->contention.sibling_busy;
		struct cpuset siblings = siblings_of(contention, cpu->cpu);

		CPUSET_FOR_EACH(sibling, &siblings) {
			double busy = 0;
			const char *why = read_load(contention, &before, sibling, &busy);

			if (why)
				STR_COPY(missing->text, why);
			else
				*busiest = OPTIONAL_DOUBLE(MAX(busiest->value, busy));
		}
	}
}
