/* Where each NUMA node's pages were allocated. */

#include "agent/collectors/reading.h"
#include "base/duration.h"
#include "base/kfile.h"

struct numastats {
	struct collector collector;
	struct reading_forms forms;
};

#define PREFIX "numastats_"
#define SERIES(key)                                         \
	{                                                   \
		PREFIX key, .rate_name = PREFIX key "_rate" \
	}

static const struct reading_series series[] = { SERIES("numa_hit"),	SERIES("numa_miss"),
						SERIES("numa_foreign"), SERIES("interleave_hit"),
						SERIES("local_node"),	SERIES("other_node") };

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	AUTO_KFILE_LIST struct kfile_list nodes =
		kfile_glob(collector->settings->root, NODE_FOLDER "[0-9]*");
	const struct numastats *self = (void *)collector;
	AUTO_BUF struct buf text = { 0 };
	uint64_t values[ARRAY_SIZE(series)];
	struct collector_metric base;
	struct counter_delta delta;
	int64_t id;

	FOR_EACH(path, nodes.paths, nodes.count) {
		if (!parse_i64(*path + strlen(NODE_FOLDER), 0, INT32_MAX, &id) ||
		    kfile_read(collector->settings->root, &text, "%s/numastat", *path) < 0)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(series); i++) {
			const char *value =
				kfile_find_key(buf_str(&text), series[i].name + strlen(PREFIX));

			if (!value || !scan_u64(&value, &values[i]))
				values[i] = MISSING;
		}
		counter_cache_delta_together(&collector->previous, *path, values,
					     ARRAY_SIZE(values), clock_ns(CLOCK_MONOTONIC), &delta);
		metric_start(&base, collector, tick, "", LEVEL_MEMORY_DOMAIN, (int)id);
		for (size_t i = 0; i < ARRAY_SIZE(series); i++)
			reading_send(&base, tick, &series[i], &self->forms, values[i], &delta, i);
	}
	return nodes.count ? 0 : error_set(err, ENOENT, "this kernel shows no NUMA node");
}

const struct collector_type numastats_collector = {
	.name = "numastats",
	.source = "NUMAStatsCollector",
	.group = "NUMA",
	.size = sizeof(struct numastats),
	.options =
		(const struct option_row[]){
			TOTALS_ROW(struct numastats),
			RATES_ROW(struct numastats),
			{ 0 },
		},
	.defaults = &(const struct numastats){ .forms.has_totals = true },
	.is_quick = true,
	.collect = collect,
};
