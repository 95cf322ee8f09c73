/* Sums the counters of an event by topology level. */
#include "perf/series.h"

#include <string.h>

#include "perf/scope.h"

int series_init(struct series *series, const struct topology *topology, const struct event *event,
		enum topology_level wanted)
{
	*series = (struct series){ .event = event };
	series->level = scope_fits(topology, event, wanted) ? wanted : scope_of(topology, event);
	series->count = topology->levels[series->level].count;
	series->values = calloc(series->count + 1, sizeof(*series->values));
	return series->values ? 0 : -ENOMEM;
}

void series_update(struct series *series, const struct topology *topology,
		   const struct perf_counter *counters, size_t count)
{
	memset(series->values, 0, series->count * sizeof(*series->values));
	/* Offline CPUs, and those outside a cpuset, decide a sum only if it has nothing else. */
	for (int offline = 0; offline <= 1; offline++)
		FOR_EACH(counter, counters, count) {
			const struct perf_count *counted = &counter->count;
			int object = topology_object_of(topology, series->level, counter->cpu);

			if (counter->event != series->event || object < 0 ||
			    (counted->is_offline || counted->is_outside) != offline)
				continue;

			struct series_value *sum = &series->values[object];
			if (sum->is_covered && (offline || sum->absent))
				continue;

			double running = counted->absent ? 0
							 : (double)counted->running_ns /
								   (double)counted->enabled_ns;
			sum->running = sum->is_covered ? MIN(sum->running, running) : running;
			sum->shortest_ns = sum->is_covered
						   ? MIN(sum->shortest_ns, counted->enabled_ns)
						   : counted->enabled_ns;
			sum->per_ns +=
				counted->absent ? 0 : counted->value / (double)counted->enabled_ns;
			sum->is_offline = offline;
			sum->is_covered = true;
			sum->absent = counted->absent;
			sum->value += counted->value;
			sum->interval_ns = MAX(sum->interval_ns, counted->enabled_ns);
		}
}

void series_free(struct series *series)
{
	free(series->values);
	*series = (struct series){ 0 };
}
