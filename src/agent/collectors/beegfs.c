/* The operations on each BeeGFS on Demand mount, for metadata and for storage, from beegfs-ctl. */

#include <limits.h>

#include "agent/collectors/commands.h"
#include "agent/collectors/reading.h"
#include "host/mounts.h"

#define OPERATION_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_/"

struct beegfs {
	struct collector collector;
	const char *node_type;
	const char *control;
	const struct config_node *excluded_mounts;
};

/* One run of beegfs-ctl. */
struct query {
	const char *mount;
	char mount_flag[PATH_MAX + 16];
	const char *words[6];
};

static const char *program_of(const struct beegfs *self)
{
	return command_or_default(self->control, "beegfs-ctl");
}

/* Reads the next pair like "12 [open]". */
static const char *take_operation(char **rest, double *count)
{
	char *number = reading_word(rest), *name = reading_word(rest);
	size_t length = name ? strspn(name + 1, OPERATION_LETTERS) : 0;

	if (!length || !reading_decimal(number, count) || name[0] != '[' ||
	    !str_equal(name + 1 + length, "]"))
		return NULL;
	name[1 + length] = '\0';
	return name + 1;
}

/* The operations that are excluded are summed up as `other`. */
static bool send_sums(struct beegfs *self, const struct collector_tick *tick, const char *mount,
		      char *line)
{
	const struct collector *collector = &self->collector;
	struct collector_metric base;
	bool has_any = false, has_other = false;
	double count, other = 0;
	char name[128];

	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "filesystem", mount);
	for (const char *operation; (operation = take_operation(&line, &count));) {
		STR_FORMAT(name, "%s%s", collector->type->prefix, operation);
		has_any = true;
		metric_put(&base, tick, name, NULL, VALUE_FLOAT(count));
		if (collector_excludes(collector, name) && !str_equal(operation, "sum")) {
			other += count;
			has_other = true;
		}
	}
	STR_FORMAT(name, "%sother", collector->type->prefix);
	if (has_other)
		metric_put(&base, tick, name, NULL, VALUE_FLOAT(other));
	return has_any;
}

static void take_output(struct beegfs *self, const struct collector_tick *tick, const char *mount,
			struct command_job *job)
{
	bool has_sums = false;

	for (char *rest = job->output.data, *line; !has_sums && (line = reading_line(&rest));)
		if (str_equal(reading_word(&line) ?: "", "Sum:"))
			has_sums = send_sums(self, tick, mount, line);
	if (job->fault.text[0] || !has_sums)
		notices_report(&self->collector.notices, "%.200s: %s", mount,
			       job->fault.text[0] ? job->fault.text
						  : "beegfs-ctl printed no line of sums");
	buf_free(&job->output);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct beegfs *self = (void *)collector;
	AUTO_MOUNTS struct mounts mounts = { 0 };
	AUTO_FREE struct query *queries = NULL;
	size_t count = 0;

	if (tick->kind != TICK_SAMPLE)
		return 0;

	int rc = mounts_read(collector->settings->root, &mounts);
	if (rc < 0)
		return error_system(err, -rc, "cannot read the list of mounts");
	FOR_EACH(mount, mounts.entries, mounts.count) {
		if (!strstr(mount->source, "beegfs_ondemand") ||
		    mounts_is_covered(&mounts, mount) ||
		    texts_have(self->excluded_mounts, mount->path))
			continue;

		struct query *query = ARRAY_PUSH(queries, count);
		if (!query)
			return error_no_memory(err);
		query->mount = mount->path;
	}

	AUTO_FREE struct command_job *jobs = calloc(count + 1, sizeof(*jobs));
	if (!jobs)
		return error_no_memory(err);
	FOR_EACH(query, queries, count) {
		const char *const words[] = { program_of(self),	 "--clientstats", self->node_type,
					      query->mount_flag, "--allstats",	  NULL };

		STR_FORMAT(query->mount_flag, "--mount=%s", query->mount);
		memcpy(query->words, words, sizeof(words));
		/* The program repeats its table until it reads a line. */
		jobs[query - queries] = (struct command_job){ query->words, "\n" };
	}
	jobs_run_in_tick(jobs, count, collector, tick);
	for (size_t i = 0; i < count; i++)
		take_output(self, tick, queries[i].mount, &jobs[i]);
	return 0;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	command_list_missing(collector, out, program_of((struct beegfs *)collector));
}

static const struct option_row options[] = {
	{ "beegfs_path", option_text, offsetof(struct beegfs, control) },
	{ "exclude_filesystem", option_texts, offsetof(struct beegfs, excluded_mounts) },
	{ 0 },
};

#define BEEGFS_COLLECTOR(kind, Kind)                                                   \
	{                                                                              \
		.name = "beegfs_" kind, .source = "Beegfs" Kind "Collector",           \
		.group = "Beegfs" Kind, .prefix = "beegfs_c" kind "_",                 \
		.size = sizeof(struct beegfs), .options = options,                     \
		.defaults = &(const struct beegfs){ .node_type = "--nodetype=" kind }, \
		.list_unsent = list_unsent, .collect = collect,                        \
	}

const struct collector_type beegfs_meta_collector = BEEGFS_COLLECTOR("meta", "Meta");
const struct collector_type beegfs_storage_collector = BEEGFS_COLLECTOR("storage", "Storage");
