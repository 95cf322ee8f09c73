/* One event may count for both the core and its package, so the larger rise of the two is taken. */
#include "host/throttle.h"

#include "base/duration.h"
#include "base/kfile.h"

static const char *const scopes[] = { "core", "package" };

static const struct {
	const char *name;
	int64_t scale;
} files[THROTTLE_COUNTERS] = {
	[THROTTLE_THERMAL_EVENTS] = { "throttle_count", 1 },
	[THROTTLE_THERMAL_NS] = { "throttle_total_time_ms", NS_PER_MS },
	[THROTTLE_POWER_EVENTS] = { "power_limit_count", 1 },
};

struct throttle_rises throttle_read(const char *root, int cpu, struct throttle_counts *counts)
{
	const struct throttle_counts before = *counts;
	struct throttle_rises rises = THROTTLE_NO_RISES;

	*counts = (struct throttle_counts){ 0 };
	if (!kfile_exists(root, "/sys/devices/system/cpu/cpu%d/thermal_throttle", cpu))
		return rises;
	for (enum throttle_counter counter = 0; counter < THROTTLE_COUNTERS; counter++)
		for (size_t scope = 0; scope < ARRAY_SIZE(scopes); scope++) {
			int64_t *value = &counts->values[counter][scope], rise;

			if (kfile_number(root, value,
					 "/sys/devices/system/cpu/cpu%d/thermal_throttle/%s_%s",
					 cpu, scopes[scope], files[counter].name) < 0 ||
			    *value < 0)
				continue;
			counts->is_known[counter][scope] = counts->has_any = true;
			if (before.is_known[counter][scope] &&
			    !__builtin_mul_overflow(*value - before.values[counter][scope],
						    files[counter].scale, &rise))
				rises.of[counter] = MAX(rises.of[counter], rise);
		}
	return rises;
}
