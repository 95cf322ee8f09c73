/* Memory, of the machine and of each NUMA node. */

#include "agent/collectors/reading.h"
#include "base/kfile.h"

struct memstat {
	struct collector collector;
	bool has_node, has_numa;
};

enum {
	TOTAL,
	FREE,
	BUFFERS,
	CACHED,
	FILE_PAGES
};

static const struct {
	const char *key, *name;
} rows[] = {
	{ "MemTotal", "mem_total" },
	{ "MemFree", "mem_free" },
	{ "Buffers", "mem_buffers" },
	{ "Cached", "mem_cached" },
	{ "FilePages" },
	{ "MemAvailable", "mem_available" },
	{ "Active", "mem_active" },
	{ "Inactive", "mem_inactive" },
	{ "Mlocked", "mem_locked" },
	{ "SwapTotal", "swap_total" },
	{ "SwapFree", "swap_free" },
	{ "Dirty", "mem_dirty" },
	{ "Writeback", "mem_writeback" },
	{ "AnonPages", "mem_anon_pages" },
	{ "Mapped", "mem_mapped" },
	{ "Shmem", "mem_shared" },
	{ "Slab", "mem_slab" },
	{ "SReclaimable", "mem_sreclaimable" },
	{ "KernelStack", "mem_kernelstack" },
	{ "PageTables", "mem_pagetables" },
	{ "VmallocTotal", "mem_vmalloc_total" },
	{ "AnonHugePages", "mem_anon_hugepages" },
	{ "ShmemHugePages", "mem_shared_hugepages" },
	{ "ShmemPmdMapped", "mem_shared_pmd_mapped" },
	{ "HugePages_Total", "mem_hugepages_total" },
	{ "HugePages_Free", "mem_hugepages_free" },
	{ "HugePages_Rsvd", "mem_hugepages_reserved" },
	{ "HugePages_Surp", "mem_hugepages_surplus" },
	{ "Hugepagesize", "mem_hugepages_size" },
	{ "DirectMap4k", "mem_direct_mapped_4k" },
	{ "DirectMap2M", "mem_direct_mapped_2m" },
	{ "DirectMap4M", "mem_direct_mapped_4m" },
	{ "DirectMap1G", "mem_direct_mapped_1g" },
};

/* Shared memory is a part of the cache. A NUMA node gives its buffers and cache as one figure. */
static void send_used(const struct collector_metric *base, const struct collector_tick *tick,
		      const uint64_t *values)
{
	bool has_parts = values[BUFFERS] != MISSING && values[CACHED] != MISSING;
	uint64_t files = has_parts ? values[BUFFERS] + values[CACHED] : values[FILE_PAGES];

	if (values[TOTAL] != MISSING && values[FREE] <= values[TOTAL] &&
	    files <= values[TOTAL] - values[FREE])
		metric_put(base, tick, "mem_used", "kB",
			   VALUE_FLOAT((double)(values[TOTAL] - values[FREE] - files)));
}

static void send_table(const struct collector_metric *base, const struct collector_tick *tick,
		       char *rest)
{
	uint64_t values[ARRAY_SIZE(rows)];

	memset(values, 0xff, sizeof(values));
	for (char *line; (line = reading_line(&rest));) {
		char *start = strsep(&line, ":"), *blank = strrchr(start, ' ');
		const char *key = blank ? blank + 1 : start;
		size_t i = 0;

		while (i < ARRAY_SIZE(rows) &&
		       (*key != *rows[i].key || !str_equal(key, rows[i].key)))
			i++;
		/*
		 * Early releases of cc-metric-collector take the kernel's key in exclude_metrics.
		 */
		if (line && i < ARRAY_SIZE(rows) && reading_numbers(&line, &values[i], 1) &&
		    rows[i].name && !collector_excludes(base->collector, key))
			metric_put(base, tick, rows[i].name, *line ? "kB" : NULL,
				   VALUE_FLOAT((double)values[i]));
	}
	send_used(base, tick, values);
}

static void send_nodes(struct collector *collector, const struct collector_tick *tick)
{
	AUTO_KFILE_LIST struct kfile_list nodes =
		kfile_glob(collector->settings->root, NODE_FOLDER "[0-9]*");
	AUTO_BUF struct buf text = { 0 };
	struct collector_metric base;
	int64_t id;

	if (!nodes.count)
		notices_report(&collector->notices, "numa_stats: this kernel shows no NUMA node");
	FOR_EACH(path, nodes.paths, nodes.count)
		if (parse_i64(*path + strlen(NODE_FOLDER), 0, INT32_MAX, &id) &&
		    kfile_read(collector->settings->root, &text, "%s/meminfo", *path) == 0) {
			metric_start(&base, collector, tick, "", LEVEL_MEMORY_DOMAIN, (int)id);
			send_table(&base, tick, text.data);
		}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const struct memstat *self = (void *)collector;
	struct collector_metric base;

	if (self->has_numa)
		send_nodes(collector, tick);
	if (!self->has_node)
		return 0;

	char *text;
	int rc = reading_table(collector, "/proc/meminfo", &text, err);
	if (rc < 0)
		return rc;
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	send_table(&base, tick, text);
	return 0;
}

const struct collector_type memstat_collector = {
	.name = "memstat",
	.source = "MemstatCollector",
	.group = "Memory",
	.size = sizeof(struct memstat),
	.options =
		(const struct option_row[]){
			{ "node_stats", option_switch, offsetof(struct memstat, has_node) },
			{ "numa_stats", option_switch, offsetof(struct memstat, has_numa) },
			{ 0 },
		},
	.defaults = &(const struct memstat){ .has_node = true },
	.is_quick = true,
	.collect = collect,
};
