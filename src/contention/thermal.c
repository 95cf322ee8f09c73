/* Counts how often a CPU was throttled for heat or power, from Intel's counters in sysfs. */

#include "base/duration.h"
#include "base/kfile.h"
#include "contention/internal.h"

enum counter {
	THERMAL_EVENTS,
	THERMAL_MS,
	POWER_EVENTS,
	COUNTERS
};

/* Each file exists with the prefix "core_" and with "package_". */
static const char *const counter_files[COUNTERS] = {
	[THERMAL_EVENTS] = "throttle_count",
	[THERMAL_MS] = "throttle_total_time_ms",
	[POWER_EVENTS] = "power_limit_count",
};

/* Counts since boot; -1 where the file is missing. */
struct contention_throttle_counts {
	int64_t core[COUNTERS], package[COUNTERS];
};

int contention_open_thermal(struct contention *contention)
{
	contention->throttle_counts = calloc(contention->machine.topology.cpu_limit + 1,
					     sizeof(*contention->throttle_counts));
	return contention->throttle_counts ? 0 : -ENOMEM;
}

static int64_t read_counter(const char *root, int cpu, const char *scope, enum counter counter)
{
	int64_t value;

	if (kfile_number(root, &value, "/sys/devices/system/cpu/cpu%d/thermal_throttle/%s_%s", cpu,
			 scope, counter_files[counter]) < 0)
		return -1;
	return value;
}

/* One event may count for both the core and its package, so the two are not added. */
static struct result_optional_double larger_rise(const struct contention_throttle_counts *before,
						 const struct contention_throttle_counts *now,
						 enum counter counter, double scale)
{
	int64_t rise = -1;

	if (before->core[counter] >= 0)
		rise = now->core[counter] - before->core[counter];
	if (before->package[counter] >= 0)
		rise = MAX(rise, now->package[counter] - before->package[counter]);
	if (rise < 0)
		return (struct result_optional_double){ 0 };
	return OPTIONAL_DOUBLE((double)rise * scale);
}

void contention_read_thermal(struct contention *contention, struct noise_result *result)
{
	const char *root = contention->request.root;
	bool has_any = false;

	CPUSET_FOR_EACH(number, &contention->cpus) {
		struct contention_throttle_counts *now = &contention->throttle_counts[number];
		struct contention_throttle_counts before = *now;
		struct noise_cpu *cpu = noise_result_cpu(result, number);

		for (enum counter counter = 0; counter < COUNTERS; counter++) {
			now->core[counter] = read_counter(root, number, "core", counter);
			now->package[counter] = read_counter(root, number, "package", counter);
		}
		has_any |= now->core[THERMAL_EVENTS] >= 0 || now->package[THERMAL_EVENTS] >= 0;
		if (!cpu)
			continue;
		cpu->contention.thermal_throttles = larger_rise(&before, now, THERMAL_EVENTS, 1);
		cpu->contention.thermal_throttle_ns =
			larger_rise(&before, now, THERMAL_MS, NS_PER_MS);
		cpu->contention.power_throttles = larger_rise(&before, now, POWER_EVENTS, 1);
	}
	STR_COPY(contention->missing[CONTENTION_THERMAL].text,
		 has_any ? "" : "only Intel CPUs count them, on bare metal");
}
