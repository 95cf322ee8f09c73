/*
 * Lays out and draws the flame graph, with its root at the top and the widest boxes on the left.
 * As in the charts, x coordinates are percentages. Each box is an <svg> of its own, which clips its
 * label at any width of the screen without a script.
 */
#include "view/html_flame.h"

#include <string.h>

#include "result/short_name.h"
#include "view/flame.h"
#include "view/html_text.h"

#define ROW_HEIGHT 18
#define LEAST_LABELLED_SHARE 0.015
#define TOOLTIP_WIDTH 240

static const struct limits {
	size_t depth, boxes;
	double share; /* of the narrowest box, unless there are too many boxes */
} usual_limits = { 32, 1000, 0.002 }, lifted_limits = { 128, 8000, 0.0005 };

/* A run of paths that are equal down to the box's row. Row 0 has one box, with all paths. */
struct box {
	const struct flame_path *paths;
	size_t path_count, row;
	double start_ns, weight_ns;
};

struct layout {
	struct box *boxes; /* row by row */
	size_t count;
	double least_share;
	bool hides_boxes;
};

static void layout_free(struct layout *layout)
{
	free(layout->boxes);
}

static int widest_first(const void *left, const void *right)
{
	const struct box *a = left, *b = right;

	if (a->weight_ns != b->weight_ns)
		return COMPARE(b->weight_ns, a->weight_ns);
	return COMPARE(a->paths, b->paths);
}

static struct box child_from(const struct box *parent, size_t first)
{
	struct box child = { .paths = parent->paths + first, .row = parent->row + 1 };
	struct flame_frame frame = flame_frame_at(child.paths, parent->row);

	FOR_EACH(path, child.paths, parent->path_count - first) {
		if (flame_compare_frames(frame, flame_frame_at(path, parent->row)) != 0)
			break;
		child.path_count++;
		child.weight_ns += (double)path->weight_ns;
	}
	return child;
}

/* Returns false if there is no room for them. */
static bool add_children(struct layout *layout, const struct box *parent, size_t room)
{
	struct box *children = layout->boxes + layout->count;
	double start_ns = parent->start_ns;
	size_t count = 0;

	for (size_t first = 0; first < parent->path_count;) {
		struct box child = child_from(parent, first);

		first += child.path_count;
		if (!flame_frame_at(child.paths, parent->row).name)
			continue;
		if (child.weight_ns < layout->least_share * layout->boxes->weight_ns) {
			layout->hides_boxes = true;
			continue;
		}
		if (layout->count + count == room)
			return false;
		children[count++] = child;
	}
	ARRAY_SORT(children, count, widest_first);
	FOR_EACH(child, children, count) {
		child->start_ns = start_ns;
		start_ns += child->weight_ns;
	}
	layout->count += count;
	return true;
}

static bool try_layout(struct layout *layout, size_t room)
{
	layout->count = 1;
	for (size_t i = 0; i < layout->count; i++)
		if (!add_children(layout, &layout->boxes[i], room))
			return false;
	return true;
}

static int lay_out(struct layout *layout, const struct flame *flame, const struct limits *limits)
{
	layout->boxes = calloc(limits->boxes, sizeof(*layout->boxes));
	if (!layout->boxes)
		return -ENOMEM;
	layout->boxes[0] = (struct box){ flame->paths, flame->count };
	FOR_EACH(path, flame->paths, flame->count)
		layout->boxes->weight_ns += (double)path->weight_ns;
	layout->least_share = limits->share;
	while (!try_layout(layout, limits->boxes))
		layout->least_share *= 2;
	return 0;
}

/* A box that holds several causes, as a cgroup's may, has none's colour. */
static struct html_palette_class class_of(const struct html_palette *palette, const struct box *box)
{
	const struct cause_id *id = &box->paths->cause->id;

	FOR_EACH(path, box->paths, box->path_count)
		if (cause_id_compare(id, &path->cause->id) != 0)
			return (struct html_palette_class){ HTML_PALETTE_GREY };
	return html_palette_class_of(palette, id);
}

/* The label is the short name, and the tooltip has as much of the whole name as fits. */
static void add_tooltip(struct buf *out, struct flame_frame frame, double weight_ns, double share)
{
	AUTO_BUF struct buf name = { 0 };

	page_add_cut(&name, frame.name, TOOLTIP_WIDTH);
	html_add_element(out, "<title>", buf_str(&name), "");
	buf_printf(out, "%s: %s, %s</title>", frame.type == FLAME_KERNEL ? " [kernel]" : "",
		   duration_label((uint64_t)MIN(weight_ns, 1e19)).text, label_percent(share).text);
	out->failed |= name.failed;
}

static void add_label(struct buf *out, struct flame_frame frame)
{
	AUTO_BUF struct buf label = { 0 };

	if (frame.type == FLAME_ROOT)
		page_add_cut(&label, frame.name, TOOLTIP_WIDTH);
	else
		buf_puts(&label, short_name_of(frame.name).text);
	html_add_element(out, "<text x='4' y='13'>", buf_str(&label), "</text>");
	out->failed |= label.failed;
}

static void add_box(const struct html_charts *charts, const struct box *box, double total_ns)
{
	static const char *const classes[] = {
		[FLAME_ROOT] = "root", [FLAME_USER] = "user", [FLAME_KERNEL] = "kernel"
	};
	struct flame_frame frame = flame_frame_at(box->paths, box->row - 1);
	struct buf *out = &charts->page->text;
	double share = box->weight_ns / total_ns;

	buf_printf(out, "<svg class='%s %s' x='%.3f%%' y='%zu' width='%.3f%%' height='%d'>",
		   class_of(charts->palette, box).text, classes[frame.type],
		   100 * box->start_ns / total_ns, (box->row - 1) * ROW_HEIGHT, 100 * share,
		   ROW_HEIGHT);
	add_tooltip(out, frame, box->weight_ns, share);
	buf_puts(out, "<rect width='100%' height='100%'/>");
	if (share >= LEAST_LABELLED_SHARE)
		add_label(out, frame);
	buf_puts(out, "</svg>\n");
}

static void draw(const struct html_charts *charts, const struct layout *layout)
{
	struct buf *out = &charts->page->text;
	double total_ns = layout->boxes->weight_ns;

	page_heading(charts->page, "Lost time by code");
	buf_printf(out,
		   "<figure class='flame'><figcaption>The whole width is the %s lost on %s. Each "
		   "box called those below it, and faint ones are the kernel's. Time with nothing "
		   "below it was spent there, or has no stack.",
		   duration_label((uint64_t)MIN(total_ns, 1e19)).text,
		   charts->rank->count > 1 ? "all measured CPUs" : "the measured CPU");
	if (layout->hides_boxes)
		buf_printf(out, " Boxes under %s are left out; --folded has them.",
			   label_percent(layout->least_share).text);
	buf_printf(out,
		   "</figcaption><svg height='%zu' role='img' "
		   "aria-label='Flame graph of the lost time'>\n",
		   layout->boxes[layout->count - 1].row * ROW_HEIGHT);
	FOR_EACH(box, layout->boxes + 1, layout->count - 1)
		add_box(charts, box, total_ns);
	buf_puts(out, "</svg></figure>\n");
}

int html_flame_add(const struct html_charts *charts, struct error *err)
{
	const struct limits *limits = charts->page->shows_all ? &lifted_limits : &usual_limits;
	__attribute__((cleanup(layout_free))) struct layout layout = { 0 };
	AUTO_FLAME struct flame flame = { 0 };
	int rc = flame_make(&charts->result->noise, limits->depth, &flame, err);

	if (rc < 0 || !flame.has_stacks)
		return rc;
	if (lay_out(&layout, &flame, limits) < 0)
		return error_no_memory(err);
	draw(charts, &layout);
	return 0;
}
