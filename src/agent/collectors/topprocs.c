/* The names of the processes that have used the most CPU time for their age, as ps ranks them. */

#include <unistd.h>

#include "agent/collectors/reading.h"
#include "base/kfile.h"
#include "base/text.h"
#include "host/tasks.h"

#define PROCESS_LIMIT 10

struct topprocs {
	struct collector collector;
	uint64_t count;
};

struct process {
	char name[TASK_NAME_SIZE];
	double share;
};

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	uint64_t count = ((struct topprocs *)collector)->count;

	if (count < 1 || count > PROCESS_LIMIT)
		return node_fail(node_find(node, "num_procs") ?: node, err, "must be from 1 to %d",
				 PROCESS_LIMIT);
	return 0;
}

/* `stat` is the text of /proc/PID/stat, whose times are in ticks of the user's clock. */
static bool parse_process(char *stat, double uptime_ticks, struct process *out)
{
	char *name = strchr(stat, '('), *rest = strrchr(stat, ')'), *word;
	double used = 0, start = 0;
	int column = 3;

	if (!name || rest < name)
		return false;
	STR_FORMAT(out->name, "%.*s", (int)(rest - name - 1), name + 1);
	for (rest++; column <= 22 && (word = reading_word(&rest)); column++)
		if (column == 14 || column == 15)
			used += strtod(word, NULL);
		else if (column == 22)
			start = strtod(word, NULL);
	out->share = used / MAX(uptime_ticks - start, 1);
	return column > 22;
}

static int compare_shares(const void *left, const void *right)
{
	const struct process *a = left, *b = right;

	return COMPARE(b->share, a->share);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const struct topprocs *self = (void *)collector;
	const char *root = collector->settings->root;
	struct process ranked[PROCESS_LIMIT + 1];
	AUTO_BUF struct buf text = { 0 };
	struct collector_metric metric;
	size_t count = 0;
	char name[24];

	if (tick->kind != TICK_SAMPLE)
		return 0;

	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "/proc/[0-9]*");
	int rc = kfile_read(root, &text, "/proc/uptime");
	if (rc < 0)
		return error_system(err, -rc, "cannot read /proc/uptime");

	double uptime_ticks = strtod(buf_str(&text), NULL) * (double)sysconf(_SC_CLK_TCK);
	FOR_EACH(folder, folders.paths, folders.count) {
		if (kfile_read(root, &text, "%s/stat", *folder) < 0 || !text.data ||
		    !parse_process(text.data, uptime_ticks, &ranked[count]))
			continue;
		ARRAY_SORT(ranked, count + 1, compare_shares);
		count = MIN(count + 1, self->count);
	}
	metric_start(&metric, collector, tick, "", LEVEL_NODE, 0);
	for (size_t i = 0; i < count; i++) {
		buf_clear(&text);
		text_add_printable(&text, ranked[i].name);
		STR_FORMAT(name, "topproc%zu", i + 1);
		metric_put(&metric, tick, name, NULL, VALUE_TEXT(buf_str(&text)));
	}
	return 0;
}

const struct collector_type topprocs_collector = {
	.name = "topprocs",
	.source = "TopProcsCollector",
	.group = "TopProcs",
	.size = sizeof(struct topprocs),
	.defaults = &(const struct topprocs){ .count = 2 },
	.options =
		(const struct option_row[]){
			{ "num_procs", option_count, offsetof(struct topprocs, count) },
			{ 0 },
		},
	.can_be_tried = true,
	.configure = configure,
	.collect = collect,
};
