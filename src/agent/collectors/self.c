/* The agent's own CPU time and memory, and the message counts of each of its components. */

#include <sys/resource.h>
#include <unistd.h>

#include "agent/collectors/reading.h"
#include "base/duration.h"
#include "base/kfile.h"

struct self {
	struct collector collector;
	bool has_rusage, has_agent_stats, has_go_stats[3];
};

static int configure(struct collector *collector, const struct config_node *node,
		     UNUSED struct error *err)
{
	const struct self *self = (void *)collector;

	if (self->has_go_stats[0] || self->has_go_stats[1] || self->has_go_stats[2])
		node_warn(node, "read_mem_stats, read_goroutines and read_cgo_calls are about Go's "
				"runtime, and give nothing here; see agent_memory");
	return 0;
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void send_rusage(const struct collector_metric *base, const struct collector_tick *tick,
			const struct rusage *used)
{
	metric_put(base, tick, "rusage_user_time", "seconds",
		   VALUE_FLOAT(seconds_of(used->ru_utime)));
	metric_put(base, tick, "rusage_system_time", "seconds",
		   VALUE_FLOAT(seconds_of(used->ru_stime)));
	metric_put(base, tick, "rusage_vol_ctx_switch", NULL, VALUE_INT(used->ru_nvcsw));
	metric_put(base, tick, "rusage_invol_ctx_switch", NULL, VALUE_INT(used->ru_nivcsw));
	metric_put(base, tick, "rusage_signals", NULL, VALUE_INT(used->ru_nsignals));
	metric_put(base, tick, "rusage_major_pgfaults", NULL, VALUE_INT(used->ru_majflt));
	metric_put(base, tick, "rusage_minor_pgfaults", NULL, VALUE_INT(used->ru_minflt));
}

static void send_components(struct collector_metric *base, const struct collector_tick *tick)
{
	size_t count;
	AUTO_FREE struct stats *components = stats_read(&count);
	char id[256];

	message_set_tag(&base->message, "stype", "part");
	FOR_EACH(stats, components, count) {
		STR_FORMAT(id, "%s%s%s", stats->kind, stats->name ? "." : "", stats->name ?: "");
		message_set_tag(&base->message, "stype-id", id);
		metric_put(base, tick, "agent_messages_in", NULL,
			   VALUE_INT((int64_t)stats->flow.in));
		metric_put(base, tick, "agent_messages_out", NULL,
			   VALUE_INT((int64_t)stats->flow.out));
		metric_put(base, tick, "agent_messages_dropped", NULL,
			   VALUE_INT((int64_t)stats->flow.dropped));
		metric_put(base, tick, "agent_failures", NULL,
			   VALUE_INT((int64_t)stats->flow.failed));
		if (stats->add_queue)
			metric_put(base, tick, "agent_messages_queued", NULL,
				   VALUE_INT((int64_t)stats->flow.queued));
		if (stats->busy_ns)
			metric_put(base, tick, "agent_collect_time", "seconds",
				   VALUE_FLOAT((double)stats->busy_ns / NS_PER_S));
	}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   UNUSED struct error *err)
{
	const struct self *self = (void *)collector;
	AUTO_BUF struct buf text = { 0 };
	uint64_t pages[2];
	struct rusage used;
	struct collector_metric base;

	getrusage(RUSAGE_SELF, &used);
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	if (self->has_rusage)
		send_rusage(&base, tick, &used);
	if (!self->has_agent_stats)
		return 0;
	metric_put(&base, tick, "agent_cpu_time", "seconds",
		   VALUE_FLOAT(seconds_of(used.ru_utime) + seconds_of(used.ru_stime)));
	if (kfile_read("", &text, "/proc/self/statm") == 0 && text.data &&
	    reading_numbers(&(char *){ text.data }, pages, 2) == 2)
		metric_put(&base, tick, "agent_memory", "bytes",
			   VALUE_INT((int64_t)pages[1] * sysconf(_SC_PAGESIZE)));
	send_components(&base, tick);
	return 0;
}

const struct collector_type self_collector = {
	.name = "self",
	.source = "SelfCollector",
	.group = "Self",
	.size = sizeof(struct self),
	.options =
		(const struct option_row[]){
			{ "read_rusage", option_switch, offsetof(struct self, has_rusage) },
			{ "read_agent_stats", option_switch,
			  offsetof(struct self, has_agent_stats) },
			{ "read_mem_stats", option_switch, offsetof(struct self, has_go_stats[0]) },
			{ "read_goroutines", option_switch,
			  offsetof(struct self, has_go_stats[1]) },
			{ "read_cgo_calls", option_switch, offsetof(struct self, has_go_stats[2]) },
			{ 0 },
		},
	.defaults = &(const struct self){ .has_agent_stats = true },
	.is_quick = true,
	.configure = configure,
	.collect = collect,
};
