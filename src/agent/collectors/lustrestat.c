/* What the Lustre client has done on each file system, from lctl. */

#include "agent/collectors/commands.h"
#include "agent/collectors/reading.h"
#include "base/duration.h"

struct lustrestat {
	struct collector collector;
	struct reading_forms forms;
	const char *lctl;
	bool uses_sudo;
};

#define CALLS(key)                                                            \
	{                                                                     \
#key, false,                                                  \
		{                                                             \
			"lustre_" #key, .change_name = "lustre_" #key "_diff" \
		}                                                             \
	}
#define REQUESTS(way)                                                                            \
	{                                                                                        \
#way "_bytes", false,                                                            \
		{                                                                                \
			"lustre_" #way "_requests", "requests", "lustre_" #way "_requests_rate", \
				"requests/sec", "lustre_" #way "_requests_diff"                  \
		}                                                                                \
	}
#define BYTES(way)                                                                           \
	{                                                                                    \
#way "_bytes", true,                                                         \
		{                                                                            \
			"lustre_" #way "_bytes", "bytes", "lustre_" #way "_bw", "bytes/sec", \
				"lustre_" #way "_bytes_diff"                                 \
		}                                                                            \
	}

/* A line is "KEY COUNT samples [UNIT] LEAST MOST SUM". */
static const struct {
	const char *key;
	bool is_sum;
	struct reading_series series;
} rows[] = {
	REQUESTS(read), REQUESTS(write), BYTES(read),	 BYTES(write),	CALLS(open),
	CALLS(close),	CALLS(setattr),	 CALLS(getattr), CALLS(statfs), CALLS(inode_permission)
};

/* Newer releases print the seconds since the counters were cleared, which reveals every reset. */
#define ELAPSED ARRAY_SIZE(rows)

struct device {
	const char *name; /* NULL before the first */
	uint64_t values[ELAPSED + 1];
};

static int configure(struct collector *collector, const struct config_node *node,
		     UNUSED struct error *err)
{
	const struct reading_forms *forms = &((struct lustrestat *)collector)->forms;

	if (!forms->has_totals && !forms->has_changes && !forms->has_rates)
		node_warn(node, "sends nothing without send_abs_values, send_diff_values or "
				"send_derived_values");
	return 0;
}

static void take_line(struct device *device, const char *key, char *line)
{
	uint64_t count, sizes[3];

	reading_numbers(&line, &count, 1);
	if (str_equal(key, "elapsed_time"))
		device->values[ELAPSED] = count;
	reading_word(&line);
	reading_word(&line);
	reading_numbers(&line, sizes, ARRAY_SIZE(sizes));
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (str_equal(rows[i].key, key))
			device->values[i] = rows[i].is_sum ? sizes[2] : count;
}

static void send_device(struct lustrestat *self, const struct collector_tick *tick,
			const struct device *device, uint64_t read_ns)
{
	struct collector_metric base;
	struct counter_delta delta;

	if (!device->name)
		return;
	counter_cache_delta_together(&self->collector.previous, device->name, device->values,
				     ARRAY_SIZE(device->values), read_ns, &delta);
	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "device", device->name);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		reading_send(&base, tick, &rows[i].series, &self->forms, device->values[i], &delta,
			     i);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct lustrestat *self = (void *)collector;
	const char *const words[] = { COMMAND_SUDO, command_or_default(self->lctl, "lctl"),
				      "get_param", "llite.*.stats", NULL };
	struct command_job job = { command_with_sudo(words, self->uses_sudo) };
	struct device device = { 0 };

	jobs_run_in_tick(&job, 1, collector, tick);

	uint64_t read_ns = clock_ns(CLOCK_MONOTONIC);
	for (char *rest = job.output.data, *line; (line = reading_line(&rest));) {
		char *word = reading_word(&line),
		     *end = word && str_after(word, "llite.")
				    ? strstr(word + strlen("llite."), ".stats=")
				    : NULL;

		if (end) {
			send_device(self, tick, &device, read_ns);
			*end = '\0';
			device.name = word + strlen("llite.");
			/* Lustre prints no line for a counter that is 0. */
			memset(device.values, job.fault.text[0] ? 0xff : 0, sizeof(device.values));
		} else if (word) {
			take_line(&device, word, line);
		}
	}
	send_device(self, tick, &device, read_ns);
	buf_free(&job.output);
	*err = job.fault;
	return job.fault.text[0] ? -EIO : 0;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	command_list_missing(collector, out,
			     command_or_default(((struct lustrestat *)collector)->lctl, "lctl"));
}

const struct collector_type lustrestat_collector = {
	.name = "lustrestat",
	.source = "LustreCollector",
	.group = "Lustre",
	.size = sizeof(struct lustrestat),
	.options =
		(const struct option_row[]){
			{ "lctl_command", option_text, offsetof(struct lustrestat, lctl) },
			{ "use_sudo", option_switch, offsetof(struct lustrestat, uses_sudo) },
			TOTALS_ROW(struct lustrestat),
			FORM_ROW(struct lustrestat, "send_diff_values", has_changes),
			RATES_ROW(struct lustrestat),
			{ 0 },
		},
	.configure = configure,
	.list_unsent = list_unsent,
	.collect = collect,
};
