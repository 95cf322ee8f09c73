/* Counts how often each CPU was throttled for heat or power. */

#include "contention/internal.h"
#include "host/throttle.h"

int contention_open_thermal(struct contention *contention)
{
	contention->throttle_counts = calloc(contention->machine.topology.cpu_limit + 1,
					     sizeof(*contention->throttle_counts));
	return contention->throttle_counts ? 0 : -ENOMEM;
}

static struct result_optional_double optional_of(int64_t rise)
{
	return rise < 0 ? (struct result_optional_double){ 0 } : OPTIONAL_DOUBLE((double)rise);
}

void contention_read_thermal(struct contention *contention, struct noise_result *result)
{
	bool has_any = false;

	CPUSET_FOR_EACH(number, &contention->cpus) {
		struct throttle_counts *counts = &contention->throttle_counts[number];
		struct throttle_rises rises =
			throttle_read(contention->request.root, number, counts);
		struct noise_cpu *cpu = noise_result_cpu(result, number);

		has_any |= counts->has_any;
		if (!cpu)
			continue;
		cpu->contention.thermal_throttles = optional_of(rises.of[THROTTLE_THERMAL_EVENTS]);
		cpu->contention.thermal_throttle_ns = optional_of(rises.of[THROTTLE_THERMAL_NS]);
		cpu->contention.power_throttles = optional_of(rises.of[THROTTLE_POWER_EVENTS]);
	}
	STR_COPY(contention->missing[CONTENTION_THERMAL].text,
		 has_any ? "" : "only Intel CPUs count them, on bare metal");
}
