/* Draws the table of `rdt`, and writes its JSON lines. */
#include "view/rdt.h"

#include "view/json_line.h"

#define NAME_WIDTH 19

static const struct column {
	const char *head;
	enum rdt_measure measure;
	int width, decimals;
	double unit;
} columns[] = {
	{ "LLC KiB", RDT_OCCUPANCY, 10, 0, 1024 },
	{ "total MB/s", RDT_TOTAL, 11, 1, 1e6 },
	{ "local MB/s", RDT_LOCAL, 11, 1, 1e6 },
	{ "remote MB/s", RDT_REMOTE, 12, 1, 1e6 },
	{ "IPC", RDT_IPC, 6, 2, 1 },
	{ "misses k", RDT_MISSES, 10, 0, 1e3 },
};

void rdt_write_table(struct page *page, const struct rdt *rdt, uint64_t elapsed_ns)
{
	AUTO_BUF struct buf row = { 0 };
	char first[NAME_WIDTH + 8];

	STR_FORMAT(first, "At %.3f s", (double)elapsed_ns / (double)NS_PER_S);
	FOR_EACH(column, columns, ARRAY_SIZE(columns))
		buf_printf(&row, "%*s", column->width, column->head);
	page_row(page, STYLE_BOLD, first, NAME_WIDTH, "%s", buf_str(&row));
	for (size_t i = 0; i < rdt_count_groups(rdt); i++) {
		buf_clear(&row);
		FOR_EACH(column, columns, ARRAY_SIZE(columns)) {
			const struct rdt_value *value = &rdt_values(rdt, i)[column->measure];

			if (value->absent)
				buf_printf(&row, "%*s", column->width, "-");
			else
				buf_printf(&row, " %*.*f", column->width - 1, column->decimals,
					   value->value / column->unit);
		}
		page_row(page, STYLE_PLAIN, rdt_spec_of(rdt, i)->name, NAME_WIDTH, "%s",
			 buf_str(&row));
	}
	page_blank(page);
}

void rdt_write_json(struct buf *out, const struct rdt *rdt, uint64_t unix_ns)
{
	for (size_t i = 0; i < rdt_count_groups(rdt); i++)
		for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++) {
			const struct rdt_value *value = &rdt_values(rdt, i)[measure];

			json_line_start(out, rdt_measure_names[measure], unix_ns, "group",
					rdt_spec_of(rdt, i)->name);
			json_line_add_cgroup(out, rdt_spec_of(rdt, i)->cgroup);
			json_line_add_value(out, value->absent, value->value, value->interval_ns);
			if (value->has_total && !value->absent) {
				buf_puts(out, ", \"total_bytes\": ");
				buf_add_u64(out, value->total);
			}
			buf_puts(out, "}\n");
		}
}
