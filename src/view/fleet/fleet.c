/* The text and the page have the same sections. The page adds the heat maps, and lists every node.
 */
#include "view/fleet/fleet.h"

#include "view/fleet/heat_map.h"
#include "view/fleet/table.h"
#include "view/html_style.h"
#include "view/unread.h"

#define SHOWN_OUTLIERS 20
#define SHOWN_OTHER_NODES 5
#define SHOWN_ROWS 8
#define NODE_CAUSES 3

static struct page_label label_count(uint64_t count)
{
	struct page_label label;

	STR_FORMAT(label.text, "%ju", (uintmax_t)count);
	return label;
}

static struct page_label label_measure(const struct result_optional_double *values,
				       enum fleet_measure measure)
{
	struct page_label label = { "-" };
	double value = values[measure].value;

	if (!values[measure].is_known)
		return label;
	if (measure == FLEET_CLOCK)
		STR_FORMAT(label.text, "%.2f GHz", value / 1e9);
	else if (measure != FLEET_LONGEST)
		return value <= 1 ? label_percent(value) : label;
	else if (value < (double)DURATION_MAX)
		STR_COPY(label.text, duration_label((uint64_t)value).text);
	return label;
}

static struct table table_of_measures(const char *head)
{
	return (struct table){
		head, { { "lost", 9 }, { "worst CPU", 10 }, { "longest gap", 12 }, { "clock", 9 } }
	};
}

static void add_measures(struct page *page, const struct table *table, struct table_row row,
			 const struct result_optional_double *values)
{
	struct page_label cells[FLEET_MEASURES];

	for (enum fleet_measure measure = 0; measure < FLEET_MEASURES; measure++) {
		cells[measure] = label_measure(values, measure);
		row.cells[measure] = cells[measure].text;
	}
	table_add_row(page, table, &row);
}

/* Writes "n1, n2, n3 and 4 more", and then the rest of the sentence. */
static void write_remark(struct page *page, const struct fleet_remark *remark, const char *before,
			 const char *after)
{
	AUTO_BUF struct buf text = { 0 };

	if (!remark->count)
		return;
	buf_puts(&text, before);
	for (size_t i = 0; i < MIN(remark->count, FLEET_EXAMPLES); i++)
		buf_printf(&text, "%s%s", i ? ", " : "", remark->examples[i]);
	if (remark->count > FLEET_EXAMPLES)
		buf_printf(&text, " and %zu more", remark->count - FLEET_EXAMPLES);
	buf_printf(&text, "%s%s.", after, remark->text);
	page_paragraph_of(page, STYLE_PLAIN, "  ", &text);
}

static void write_remarks(struct page *page, const struct fleet_remark *remarks, size_t count,
			  const char *verb)
{
	size_t shown = MIN(count, page_limit(page, SHOWN_ROWS));

	FOR_EACH(remark, remarks, shown)
		write_remark(page, remark, "", verb);
	if (count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(count - shown, "difference").text);
}

static size_t count_occupied(const struct fleet *fleet)
{
	size_t count = 0;

	FOR_EACH(node, fleet->nodes, fleet->count)
		count += node->occupant != NULL;
	return count;
}

static void write_occupied(struct page *page, const struct fleet *fleet)
{
	size_t count = count_occupied(fleet), limit = page_limit(page, SHOWN_ROWS), shown = 0;

	if (count)
		page_heading(page, "Nodes whose CPUs were in use");
	FOR_EACH(node, fleet->nodes, fleet->count)
		if (node->occupant && shown < limit) {
			page_paragraph(page, STYLE_PLAIN, "  ", "%s: %s.", node->name,
				       node->occupant);
			shown++;
		}
	if (shown < count)
		page_paragraph(page, STYLE_DIM, "  ", "%s", label_more(count - shown, "node").text);
}

static void write_headline(struct page *page, const struct fleet *fleet)
{
	const struct fleet_node *worst = fleet->nodes;
	size_t unjudged = fleet->count - fleet->judged_count, occupied = count_occupied(fleet);

	if (fleet->outlier_count)
		page_paragraph(page, STYLE_BAD, "",
			       "%zu of %zu nodes %s peers. The worst is %s: %s.",
			       fleet->outlier_count, fleet->judged_count,
			       fleet->outlier_count == 1 ? "stands out among its"
							 : "stand out among their",
			       worst->name, worst->differences->text);
	else if (fleet->judged_count)
		page_paragraph(page, STYLE_GOOD, "",
			       "None of %zu nodes stands out among its peers.",
			       fleet->judged_count);
	if (unjudged)
		page_paragraph(
			page, STYLE_WARNING, "",
			"%zu node%s not judged: that takes %d nodes with the same CPU model, "
			"measured in the same way.",
			unjudged, unjudged == 1 ? " was" : "s were", FLEET_LEAST_PEERS);
	if (occupied)
		page_paragraph(page, STYLE_WARNING, "",
			       "%zu node%s had CPUs in use, whose work was watched and does not "
			       "count as noise. "
			       "If no job ran there, that work is a fault; see below.",
			       occupied, plural(occupied));
	if (fleet->unread.count)
		page_paragraph(page, STYLE_WARNING, "", "%zu file%s left out; see the end.",
			       fleet->unread.count, fleet->unread.count == 1 ? " was" : "s were");
}

static void write_node_causes(struct page *page, const struct fleet *fleet,
			      const struct fleet_node *node)
{
	AUTO_BUF struct buf text = { 0 };

	FOR_EACH(amount, node->amounts, MIN(node->amount_count, NODE_CAUSES))
		buf_printf(&text, "%s %s to %s", text.length ? "," : "it loses",
			   label_percent((double)amount->total_ns / (double)node->runtime_ns).text,
			   fleet_culprit_label(fleet->words, amount->culprit));
	page->text.failed |= text.failed;
	table_add_note(page, STYLE_DIM, "%s%sits result is %s", buf_str(&text),
		       text.length ? "; " : "", node->file);
}

static void write_node(struct page *page, const struct table *table, const struct fleet *fleet,
		       const struct fleet_node *node)
{
	struct page_label anchor = heat_map_anchor(fleet, node);
	bool is_detailed = page->is_html || page->shows_all;

	add_measures(page, table,
		     (struct table_row){ node->name, .anchor = anchor.text,
					 .style = node->is_outlier ? STYLE_BAD : STYLE_PLAIN },
		     node->values);
	FOR_EACH(difference, node->differences,
		 node->is_outlier || is_detailed ? node->difference_count : 0)
		table_add_note(page, STYLE_PLAIN, "%s", difference->text);
	if (node->victim && (node->is_outlier || is_detailed || !node->is_judged))
		table_add_note(page, STYLE_PLAIN, "the victim is %s", node->victim);
	if (is_detailed || !node->is_judged)
		write_node_causes(page, fleet, node);
	else if (node->is_outlier)
		table_add_note(page, STYLE_DIM, "its result is %s", node->file);
}

static void write_nodes(struct page *page, const struct fleet *fleet, const char *head,
			size_t first, size_t count, size_t limit)
{
	struct table table = table_of_measures(head);
	size_t shown = page->is_html ? count : MIN(count, page_limit(page, limit));

	if (!count)
		return;
	table_begin(page, &table);
	FOR_EACH(node, fleet->nodes + first, shown)
		write_node(page, &table, fleet, node);
	table_end(page, count - shown, "node");
}

static void write_other_nodes(struct page *page, const struct fleet *fleet)
{
	write_nodes(page, fleet, fleet->outlier_count ? "Other nodes" : "Nodes",
		    fleet->outlier_count, fleet->count - fleet->outlier_count, SHOWN_OTHER_NODES);
}

static void write_groups(struct page *page, const struct fleet *fleet)
{
	struct table table = table_of_measures("Peers, and their medians");
	size_t shown = MIN(fleet->group_count, page_limit(page, SHOWN_ROWS));

	table_begin(page, &table);
	FOR_EACH(group, fleet->groups, shown) {
		add_measures(page, &table, (struct table_row){ group->cpu_model }, group->typical);
		table_add_note(page, STYLE_DIM, "%ju node%s, %s", (uintmax_t)group->count,
			       plural(group->count), group->method);
		if (group->count >= FLEET_LEAST_PEERS)
			add_measures(page, &table,
				     (struct table_row){ "    their limits for standing out",
							 .style = STYLE_DIM },
				     group->limits);
	}
	table_end(page, fleet->group_count - shown, "group");
}

static void write_sums(struct page *page, const struct fleet *fleet, bool is_of_owners)
{
	const struct table table = {
		is_of_owners ? "Owners on all nodes" : "Causes on all nodes",
		{ { "nodes", 6 }, { "total", 9 }, { "longest", 9 }, { "share", 8 } }
	};
	size_t count = is_of_owners ? fleet->owner_count : fleet->cause_count;
	size_t shown = MIN(count, page_limit(page, SHOWN_ROWS));

	if (!count)
		return;
	table_begin(page, &table);
	FOR_EACH(sum, is_of_owners ? fleet->owners : fleet->causes, shown)
		table_add_row(
			page, &table,
			&(struct table_row){
				is_of_owners
					? sum->name
					: fleet_cause_label(fleet->words, sum->kind, sum->name),
				{ label_count(sum->hosts).text, duration_label(sum->total_ns).text,
				  duration_label(sum->max_ns).text,
				  label_percent((double)sum->total_ns /
						(double)MAX(fleet->noise_ns, 1))
					  .text } });
	table_end(page, count - shown, is_of_owners ? "owner" : "cause");
}

static void add_changed_row(struct page *page, const struct table *table, const char *name,
			    double before, double after)
{
	char change[16] = "new";

	if (before > 0 && after > 100 * before)
		STR_FORMAT(change, "%.3gx", after / before);
	else if (after == 0)
		STR_COPY(change, "gone");
	else if (before > 0)
		STR_FORMAT(change, "%+.1f%%", 100 * (after / before - 1));
	table_add_row(page, table,
		      &(struct table_row){ name,
					   { label_percent(before).text, label_percent(after).text,
					     before == after ? "none" : change } });
}

static void write_change_summary(struct page *page, const struct change *change)
{
	page_paragraph(
		page, STYLE_BOLD, "",
		"The median of %zu compared node%s lost %s of its time before, and %s after.",
		change->count, plural(change->count), label_percent(change->median_before).text,
		label_percent(change->median_after).text);
}

static void write_change(struct page *page, const struct fleet *fleet, const struct change *change)
{
	struct table table = { "Time lost, by largest change",
			       { { "before", 10 }, { "after", 10 }, { "change", 10 } } };
	size_t shown = MIN(change->count, page_limit(page, SHOWN_ROWS));

	write_remark(page, &change->new_outliers, "Now standing out: ", "");
	write_remark(page, &change->former_outliers, "No longer standing out: ", "");
	write_remark(page, &change->only_before,
		     "Not compared, as not measured this way after: ", "");
	write_remark(page, &change->only_after,
		     "Not compared, as not measured this way before: ", "");
	write_remarks(page, change->gained, change->gained_count, ": now with ");
	write_remarks(page, change->lost, change->lost_count, ": no longer with ");
	table_begin(page, &table);
	FOR_EACH(node, change->nodes, shown)
		add_changed_row(page, &table, (*node)->name, (*node)->earlier.noise_share,
				(*node)->values[FLEET_SHARE].value);
	table_end(page, change->count - shown, "node");

	table.head = "Mean time lost to a cause";
	shown = MIN(change->cause_count, page_limit(page, SHOWN_ROWS));
	table_begin(page, &table);
	FOR_EACH(row, change->causes, shown)
		add_changed_row(page, &table,
				fleet_cause_label(fleet->words, row->cause->kind, row->cause->text),
				row->before, row->after);
	table_end(page, change->cause_count - shown, "cause");
	page_heading(page, "The later results");
	write_headline(page, fleet);
}

void fleet_write(struct page *page, const struct fleet *fleet, const struct change *change)
{
	struct buf *out = &page->text;

	if (page->is_html)
		buf_printf(out,
			   HTML_STYLE_START "%s%s</style>\n<title>quietcore: %zu node%s</title>"
					    "</head>\n<body><header><h1>Noise by node</h1>\n",
			   html_style, html_fleet_style, fleet->count, plural(fleet->count));
	if (change)
		write_change_summary(page, change);
	else
		write_headline(page, fleet);
	buf_puts(out, page->is_html ? "</header>\n" : "");
	if (change)
		write_change(page, fleet, change);
	write_nodes(page, fleet, "Nodes that stand out", 0, fleet->outlier_count, SHOWN_OUTLIERS);
	if (page->is_html)
		heat_map_write(page, fleet);
	else
		write_other_nodes(page, fleet);
	if (fleet->oddity_count)
		page_heading(page, "Nodes that differ, but do not stand out");
	write_remarks(page, fleet->oddities, fleet->oddity_count, ": ");
	write_occupied(page, fleet);
	write_groups(page, fleet);
	write_sums(page, fleet, false);
	write_sums(page, fleet, true);
	if (page->is_html)
		write_other_nodes(page, fleet);
	unread_write(page, &fleet->unread);
	buf_puts(out, page->is_html ? "</body></html>\n" : "");
	out->failed |= fleet->words->failed;
}
