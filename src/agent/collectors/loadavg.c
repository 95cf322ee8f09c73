/* The load averages, and how many threads there are. */

#include "agent/collectors/reading.h"

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	static const char *const names[] = { "load_one", "load_five", "load_fifteen", "proc_run",
					     "proc_total" };
	char *at, *end;
	struct collector_metric base;

	int rc = reading_table(collector, "/proc/loadavg", &at, err);
	if (rc < 0)
		return rc;
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++, at = end + (*end == '/')) {
		double value = strtod(at, &end);

		if (end == at)
			return error_set(err, EINVAL, "/proc/loadavg lacks %s", names[i]);
		if (!(value >= 0 && value < INT32_MAX)) {
			notices_report(&collector->notices, "/proc/loadavg has an impossible %s",
				       names[i]);
			continue;
		}
		metric_put(&base, tick, names[i], NULL,
			   i < 3 ? VALUE_FLOAT(value) : VALUE_INT((int64_t)value));
	}
	return 0;
}

const struct collector_type loadavg_collector = {
	.name = "loadavg",
	.source = "LoadavgCollector",
	.group = "LOAD",
	.size = sizeof(struct collector),
	.is_quick = true,
	.collect = collect,
};
