/*
 * A map may have a million cells, so it has no element for each. All cells of one colour are one
 * path, in a drawing whose units are columns and rows, and which is stretched to the page's width.
 */
#include "view/fleet/heat_map.h"

#include <math.h>

#include "view/html_text.h"

/* With more CPUs, a column shows the worst of several. */
#define COLUMN_LIMIT 256
#define MAP_LIMIT 16
#define NAMED_ROWS 24
#define NAMED_ROW_PIXELS 16
#define THIN_ROWS_PIXELS 480
#define LEAST_ROW_PIXELS 2
#define AXIS_LABELS 8

/* A level begins at this multiple of the share that a typical peer loses. */
static const double level_factors[] = { 0, 1.5, 3, 6, 12, 25 };
#define LEVELS_OF_HEAT ARRAY_SIZE(level_factors)
#define NOT_MEASURED (-1)
/* On a fleet that loses next to nothing, the levels still start from this share. */
#define LEAST_TYPICAL_SHARE 1e-5

struct map {
	const struct fleet *fleet;
	const struct fleet_node **nodes; /* the worst first */
	size_t count;
	int first_cpu, cpus_per_column, columns;
	double typical;
};

struct page_label heat_map_anchor(const struct fleet *fleet, const struct fleet_node *node)
{
	struct page_label label;

	STR_FORMAT(label.text, "node%td", node - fleet->nodes + 1);
	return label;
}

static void find_levels(const struct map *map, const struct fleet_node *node, int *levels)
{
	FOR_EACH(level, levels, map->columns)
		*level = NOT_MEASURED;
	FOR_EACH(cpu, node->cpus, node->cpu_count) {
		int *level = &levels[(cpu->cpu - map->first_cpu) / map->cpus_per_column];

		while (*level + 1 < (int)LEVELS_OF_HEAT &&
		       fleet_cpu_share(cpu) >= level_factors[*level + 1] * map->typical)
			++*level;
	}
}

static void write_cells(struct buf *out, const struct map *map, size_t first, size_t count)
{
	struct buf paths[LEVELS_OF_HEAT] = { 0 };
	int levels[COLUMN_LIMIT];

	for (size_t row = 0; row < count; row++) {
		find_levels(map, map->nodes[first + row], levels);
		for (int start = 0, end = 0; start < map->columns; start = end) {
			while (end < map->columns && levels[end] == levels[start])
				end++;
			if (levels[start] != NOT_MEASURED)
				buf_printf(&paths[levels[start]], "M%d %zu.5H%d", start, row, end);
		}
	}
	for (size_t level = 0; level < LEVELS_OF_HEAT; level++) {
		if (paths[level].length)
			buf_printf(out, "<path class='heat%zu' d='%s'/>\n", level,
				   paths[level].data);
		out->failed |= paths[level].failed;
		buf_free(&paths[level]);
	}
}

static void write_rows(struct buf *out, const struct map *map, size_t first, size_t count,
		       size_t row_pixels)
{
	buf_printf(out, "<svg viewBox='0 0 %d %zu' height='%zu' preserveAspectRatio='none'>\n",
		   map->columns, count, count * row_pixels);
	write_cells(out, map, first, count);
	for (size_t row = 0; row < count; row++) {
		const struct fleet_node *node = map->nodes[first + row];

		buf_printf(out, "<a href='#%s'><rect y='%zu' width='%d' height='1'>",
			   heat_map_anchor(map->fleet, node).text, row, map->columns);
		html_add_element(out, "<title>", node->name, "");
		buf_printf(out, ": %s lost, and %s of CPU %d</title></rect></a>\n",
			   label_percent(node->values[FLEET_SHARE].value).text,
			   label_percent(node->values[FLEET_WORST_CPU].value).text,
			   node->worst_cpu);
	}
	buf_puts(out, "</svg>\n");
}

static void write_axis(struct buf *out, const struct map *map)
{
	int step = (map->columns + AXIS_LABELS - 1) / AXIS_LABELS;

	buf_puts(out, "<div class='dim'>CPU</div><div class='axis dim'>");
	for (int column = 0; column < map->columns; column += step)
		buf_printf(out, "<span style='width:%.3f%%'>%d</span>",
			   100.0 * MIN(step, map->columns - column) / map->columns,
			   map->first_cpu + column * map->cpus_per_column);
	buf_puts(out, "</div>\n");
}

static void write_legend(struct buf *out, const struct map *map)
{
	buf_puts(out, "<div class='legend'><span class='dim'>Share of a CPU's time that was "
		      "lost:</span>");
	for (size_t level = 0; level < LEVELS_OF_HEAT; level++) {
		double share = level_factors[MAX(level, 1)] * map->typical;

		if (!level || share <= 1)
			buf_printf(out, "<span><i class='key heat%zu'></i>%s %s</span>", level,
				   level ? "from" : "under", label_percent(share).text);
	}
	buf_puts(out, "</div>\n");
}

static void write_map(struct buf *out, const struct map *map)
{
	size_t named = MIN(map->count, NAMED_ROWS), rest = map->count - named;

	write_legend(out, map);
	buf_puts(out, "<div class='heat'>");
	write_axis(out, map);
	buf_puts(out, "<div class='names'>");
	FOR_EACH(node, map->nodes, named) {
		buf_printf(out, "<a href='#%s'%s>", heat_map_anchor(map->fleet, *node).text,
			   (*node)->is_outlier ? " class='bad bold'" : "");
		html_add_element(out, "", (*node)->name, "</a>");
	}
	buf_puts(out, "</div>\n");
	write_rows(out, map, 0, named, NAMED_ROW_PIXELS);
	if (rest) {
		buf_printf(out, "<div class='dim'>%zu more</div>", rest);
		write_rows(out, map, named, rest,
			   MIN(MAX(THIN_ROWS_PIXELS / rest, LEAST_ROW_PIXELS), NAMED_ROW_PIXELS));
	}
	buf_puts(out, "</div>\n");
}

static void write_group(struct page *page, struct map *map, size_t index)
{
	const struct fleet_group *group = &map->fleet->groups[index];
	int last_cpu = 0;

	map->count = 0;
	map->first_cpu = CPUSET_LIMIT;
	FOR_EACH(node, map->fleet->nodes, map->fleet->count)
		if (node->peers == index) {
			map->nodes[map->count++] = node;
			map->first_cpu = MIN(map->first_cpu, node->cpus->cpu);
			last_cpu = MAX(last_cpu, node->cpus[node->cpu_count - 1].cpu);
		}
	map->cpus_per_column = (last_cpu - map->first_cpu) / COLUMN_LIMIT + 1;
	map->columns = (last_cpu - map->first_cpu) / map->cpus_per_column + 1;
	map->typical = fmax(group->typical[FLEET_SHARE].value, LEAST_TYPICAL_SHARE);
	page_heading(page, "%s: %zu node%s, %s", group->cpu_model, map->count, plural(map->count),
		     group->method);
	write_map(&page->text, map);
}

void heat_map_write(struct page *page, const struct fleet *fleet)
{
	AUTO_FREE const struct fleet_node **nodes = calloc(fleet->count, sizeof(void *));
	size_t shown = MIN(fleet->group_count, page_limit(page, MAP_LIMIT));

	page->text.failed |= !nodes;
	for (size_t index = 0; nodes && index < shown; index++)
		write_group(page, &(struct map){ fleet, nodes }, index);
	if (shown < fleet->group_count)
		page_paragraph(page, STYLE_DIM, "", "%s",
			       label_more(fleet->group_count - shown, "map").text);
}
