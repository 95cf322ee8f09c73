/* Draws the tables of `stat`, and writes its JSON lines. */
#include "view/stat.h"

#include <math.h>
#include <string.h>

#include "perf/scope.h"
#include "view/json_line.h"

#define FIRST_WIDTH 14
#define MIN_CELL_WIDTH 13

static bool is_whole(double value)
{
	return fabs(value) < 9e18 && value == (double)(int64_t)value;
}

static struct page_label label_value(const struct series_value *value)
{
	struct page_label label = { "" };
	char share[16] = "";

	if (value->running < 0.9995)
		STR_FORMAT(share, " (%.0f%%)", floor(value->running * 100));
	if (value->absent)
		STR_COPY(label.text, "-");
	else if (value->is_covered)
		STR_FORMAT(label.text, "%.*f%s", is_whole(value->value) ? 0 : 3, value->value,
			   share);
	return label;
}

static struct page_label label_head(const struct event *event)
{
	AUTO_BUF struct buf name = { 0 };
	struct page_label label;

	text_add_printable(&name, event->name);
	if (event->unit[0]) {
		buf_puts(&name, " in ");
		text_add_printable(&name, event->unit);
	}
	STR_COPY(label.text, buf_str(&name));
	return label;
}

static int column_width(const struct series *series)
{
	size_t width = MAX(strlen(label_head(series->event).text), MIN_CELL_WIDTH);

	FOR_EACH(value, series->values, series->count)
		width = MAX(width, strlen(label_value(value).text));
	return (int)width + 2;
}

/* Draws the first series of one level, as many as fit side by side. Returns how many it drew. */
static size_t write_block(struct page *page, const struct topology *topology,
			  const struct series *series, size_t count)
{
	AUTO_BUF struct buf row = { 0 };
	int widths[PAGE_WIDTH / MIN_CELL_WIDTH], used = FIRST_WIDTH;
	size_t columns = 0;

	for (; columns < MIN(count, ARRAY_SIZE(widths)) && series[columns].level == series->level;
	     columns++) {
		widths[columns] = column_width(&series[columns]);
		used += widths[columns];
		if (columns && used > PAGE_WIDTH)
			break;
		buf_printf(&row, "%*s", widths[columns], label_head(series[columns].event).text);
	}
	page_row(page, STYLE_DIM, level_names[series->level], FIRST_WIDTH, "%s", buf_str(&row));
	for (size_t object = 0; object < series->count; object++) {
		bool is_covered = false;
		char id[16];

		buf_clear(&row);
		for (size_t i = 0; i < columns; i++) {
			is_covered |= series[i].values[object].is_covered;
			buf_printf(&row, "%*s", widths[i],
				   label_value(&series[i].values[object]).text);
		}
		STR_FORMAT(id, "%d", topology->levels[series->level].ids[object]);
		if (is_covered)
			page_row(page, STYLE_PLAIN, id, FIRST_WIDTH, "%s", buf_str(&row));
	}
	return columns;
}

void stat_write_time(struct page *page, uint64_t elapsed_ns)
{
	page_paragraph(page, STYLE_BOLD, "", "At %.3f s", (double)elapsed_ns / (double)NS_PER_S);
}

void stat_write_cgroup(struct page *page, const struct followed_cgroup *cgroup)
{
	page_paragraph(page, STYLE_PLAIN, "", "%s%s", followed_label(cgroup).text,
		       cgroup->has_ended ? ", which has ended" : "");
}

void stat_write_table(struct page *page, const struct topology *topology,
		      const struct series *series, size_t count)
{
	for (size_t done = 0; done < count;)
		done += write_block(page, topology, series + done, count - done);
}

void stat_write_json(struct buf *out, const struct topology *topology, const struct series *series,
		     const struct followed_cgroup *cgroup, uint64_t unix_ns)
{
	for (size_t object = 0; object < series->count; object++) {
		const struct series_value *value = &series->values[object];

		if (!value->is_covered)
			continue;
		json_line_start(out, series->event->name, unix_ns, "type",
				level_names[series->level]);
		if (series->level != LEVEL_NODE) {
			buf_puts(out, ", \"type-id\": \"");
			buf_add_u64(out, topology->levels[series->level].ids[object]);
			buf_puts(out, "\"");
		}
		json_line_add_cgroup(out, cgroup);
		json_line_add_value(out, value->absent, value->value, value->interval_ns);
		if (!value->absent) {
			buf_puts(out, ", \"running\": ");
			json_line_add_number(out, value->running);
		}
		if (series->event->unit[0]) {
			buf_puts(out, ", \"unit\": ");
			text_add_json(out, series->event->unit);
		}
		buf_puts(out, "}\n");
	}
}

static void add_flags(struct buf *out, const struct perf_event_attr *attr)
{
#define FLAG(name)                \
	{                         \
#name, attr->name \
	}
	const struct {
		const char *name;
		bool is_set;
	} flags[] = { FLAG(pinned),	    FLAG(exclusive),	FLAG(exclude_user),
		      FLAG(exclude_kernel), FLAG(exclude_hv),	FLAG(exclude_idle),
		      FLAG(exclude_host),   FLAG(exclude_guest) };
	const char *separator = "";

	FOR_EACH(flag, flags, ARRAY_SIZE(flags))
		if (flag->is_set) {
			buf_printf(out, "%s\"%s\"", separator, flag->name);
			separator = ", ";
		}
}

void stat_write_dry_run(struct buf *out, const struct topology *topology, const struct event *event,
			const struct cpuset *wanted)
{
	FOR_EACH(part, event->parts, event->part_count) {
		struct cpuset cpus = scope_cpus(topology, event, part, wanted);

		if (cpuset_is_empty(&cpus))
			continue;
		buf_puts(out, "{\"event\": ");
		text_add_json(out, event->name);
		buf_printf(out,
			   ", \"type\": %u, \"config\": \"0x%llx\", \"config1\": \"0x%llx\", "
			   "\"config2\": \"0x%llx\", \"config3\": \"0x%jx\", \"flags\": [",
			   part->attr.type, part->attr.config, part->attr.config1,
			   part->attr.config2, (uintmax_t)part->config3);
		add_flags(out, &part->attr);
		buf_puts(out, "], \"cpus\": \"");
		cpuset_format(&cpus, out);
		buf_printf(out, "\", \"scope\": \"%s\"}\n", level_names[scope_of(topology, event)]);
	}
}
