/* What this client has done on each file system of IBM Storage Scale (GPFS), from mmpmon. */

#include "agent/collectors/commands.h"
#include "agent/collectors/reading.h"
#include "base/duration.h"

#define PAIR_COUNT_LIMIT 32

struct gpfs {
	struct collector collector;
	struct reading_forms forms;
	const char *mmpmon;
	const struct config_node *excluded_file_systems;
	bool uses_sudo, has_sums, has_bandwidths;
};

#define SERIES(name, rate, unit)                                                    \
	{                                                                           \
		"gpfs_" name, unit, "gpfs_" rate, unit "/sec", "gpfs_" name "_diff" \
	}
#define REQUESTS(name) SERIES("num_" name, name "_rate", "requests")

/* A row with several keys is their sum. */
static const struct {
	const char *keys;
	struct reading_series series;
} rows[] = {
	{ "_oc_", REQUESTS("opens") },
	{ "_cc_", REQUESTS("closes") },
	{ "_rdc_", REQUESTS("reads") },
	{ "_wc_", REQUESTS("writes") },
	{ "_dir_", REQUESTS("readdirs") },
	{ "_iu_", REQUESTS("inode_updates") },
	{ "_br_", SERIES("bytes_read", "bw_read", "bytes") },
	{ "_bw_", SERIES("bytes_written", "bw_write", "bytes") },
	{ "_br_ _bw_", SERIES("bytes_total", "bw_total", "bytes") },
	{ "_rdc_ _wc_", SERIES("iops", "iops_rate", "requests") },
	{ "_oc_ _cc_ _dir_ _iu_", SERIES("metaops", "metaops_rate", "requests") },
};

/* The words of a line after the first, which are keys and values in turn. */
struct answer {
	struct message_pair pairs[PAIR_COUNT_LIMIT];
	size_t count;
};

static const char *value_of(const struct answer *answer, const char *key)
{
	FOR_EACH(pair, answer->pairs, answer->count)
		if (str_equal(pair->key, key))
			return pair->value;
	return "";
}

static uint64_t sum_of(const struct answer *answer, const char *keys)
{
	AUTO_FREE char *copy = strdup(keys);
	uint64_t sum = 0;
	int64_t number;

	for (char *rest = copy, *key; copy && (key = reading_word(&rest));) {
		if (!parse_i64(value_of(answer, key), 0, INT64_MAX / 4, &number))
			return MISSING;
		sum += number;
	}
	return copy ? sum : MISSING;
}

static void send_file_system(struct gpfs *self, const struct collector_tick *tick,
			     const struct answer *answer, uint64_t read_ns)
{
	const char *name = value_of(answer, "_fs_");
	uint64_t values[ARRAY_SIZE(rows)];
	struct collector_metric base;
	struct counter_delta delta;
	char device[256];

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		values[i] = sum_of(answer, rows[i].keys);
	STR_FORMAT(device, "%s %s", value_of(answer, "_cl_"), name);
	counter_cache_delta_together(&self->collector.previous, device, values, ARRAY_SIZE(values),
				     read_ns, &delta);
	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "filesystem", name);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct reading_forms forms = self->forms;

		forms.has_rates |= self->has_bandwidths && str_equal(rows[i].series.unit, "bytes");
		if (self->has_sums || !strchr(rows[i].keys, ' '))
			reading_send(&base, tick, &rows[i].series, &forms, values[i], &delta, i);
	}
}

/* Returns whether the line is an answer. */
static bool take_line(struct gpfs *self, const struct collector_tick *tick, char *line,
		      uint64_t read_ns)
{
	struct answer answer = { 0 };

	if (!str_equal(reading_word(&line) ?: "", "_fs_io_s_"))
		return false;
	for (char *key; answer.count < PAIR_COUNT_LIMIT && (key = reading_word(&line));)
		answer.pairs[answer.count++] =
			(struct message_pair){ key, reading_word(&line) ?: "" };

	const char *name = value_of(&answer, "_fs_"), *status = value_of(&answer, "_rc_");
	if (texts_have(self->excluded_file_systems, name))
		return true;
	if (*name && str_equal(status, "0"))
		send_file_system(self, tick, &answer, read_ns);
	else
		notices_report(&self->collector.notices,
			       "mmpmon reports the status '%.20s' for the file system '%.100s'",
			       status, name);
	return true;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct gpfs *self = (void *)collector;
	const char *const words[] = { COMMAND_SUDO, command_or_default(self->mmpmon, "mmpmon"),
				      "-p", "-s", NULL };
	struct command_job job = { command_with_sudo(words, self->uses_sudo), "once fs_io_s\n" };
	bool has_answer = false;

	jobs_run_in_tick(&job, 1, collector, tick);

	uint64_t read_ns = clock_ns(CLOCK_MONOTONIC);
	for (char *rest = job.output.data, *line; (line = reading_line(&rest));)
		has_answer |= take_line(self, tick, line, read_ns);
	buf_free(&job.output);
	if (job.fault.text[0])
		return error_set(err, EIO, "%s", job.fault.text);
	return has_answer ? 0 : error_set(err, EIO, "mmpmon printed no line of _fs_io_s_");
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	command_list_missing(collector, out,
			     command_or_default(((struct gpfs *)collector)->mmpmon, "mmpmon"));
}

#define AT(member) offsetof(struct gpfs, member)

const struct collector_type gpfs_collector = {
	.name = "gpfs",
	.source = "GpfsCollector",
	.group = "GPFS",
	.size = sizeof(struct gpfs),
	.defaults = &(const struct gpfs){ .forms.has_totals = true },
	.options =
		(const struct option_row[]){
			{ "mmpmon_path", option_text, AT(mmpmon) },
			{ "use_sudo", option_switch, AT(uses_sudo) },
			{ "exclude_filesystem", option_texts, AT(excluded_file_systems) },
			TOTALS_ROW(struct gpfs),
			FORM_ROW(struct gpfs, "send_diff_values", has_changes),
			RATES_ROW(struct gpfs),
			{ "send_total_values", option_switch, AT(has_sums) },
			{ "send_bandwidths", option_switch, AT(has_bandwidths) },
			{ 0 },
		},
	.list_unsent = list_unsent,
	.collect = collect,
};
