/* The tables of one CPU: its changes, its causes and its worst gaps. */
#include "view/html_cpu.h"

#include "view/html_text.h"
#include "view/report.h"
#include "view/report_compare.h"

#define SHOWN_CAUSES 16
#define SHOWN_GAPS 5

static void add_bar_piece(struct buf *out, const char *class, double part, double whole)
{
	if (part > 0)
		buf_printf(out, "<i class='%s' style='width:%.2f%%'></i>", class,
			   100 * part / MAX(whole, part));
}

static void add_cause_sums(struct buf *out, const struct noise_cpu *cpu, const char *class,
			   const struct rank_sums *sums)
{
	buf_printf(out, "<td>%ju<td>%s<td>%s<td>%s<td class='bars'><div class='bar'>",
		   (uintmax_t)sums->count, duration_label(sums->total_ns).text,
		   duration_label(sums->max_ns).text, label_noise_share(cpu, sums->total_ns).text);
	add_bar_piece(out, class, (double)sums->total_ns, (double)cpu->noise_ns);
	buf_puts(out, "</div>\n");
}

static void add_causes(const struct html_charts *charts, const struct noise_cpu *cpu)
{
	struct buf *out = &charts->page->text;
	size_t limit = page_limit(charts->page, SHOWN_CAUSES);
	struct rank_sums rest = rank_unlisted_causes(cpu, limit);

	buf_puts(out, "<div class='scroll'><table><tr><th class='name'>Cause<th>count<th>total"
		      "<th>max<th>share<th class='bars'>\n");
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (!rank_cause_is_listed(cpu, cause, limit))
			continue;

		struct rank_sums sums = rank_sums_of(cause);
		buf_puts(out, "<tr><td class='name keyed'>");
		html_palette_add_key(out, charts->palette, &cause->id);
		html_add_text(out, label_cause(&cause->id).text);
		report_write_cause_remarks(charts->page, cpu, cause);
		add_cause_sums(out, cpu, html_palette_class_of(charts->palette, &cause->id).text,
			       &sums);
	}
	if (rest.members) {
		html_add_element(out, "<tr><td class='name dim'>",
				 label_more(rest.members, "cause").text, "");
		add_cause_sums(out, cpu, HTML_PALETTE_GREY, &rest);
	}
	buf_puts(out, "</table></div>\n");
	report_write_causes_remark(charts->page, cpu);
}

static void add_parts(struct buf *out, const struct noise_cpu *cpu)
{
	struct noise_latency latency = noise_cpu_latency(cpu);

	if (!latency.split)
		return;
	buf_puts(out, "<div class='scroll'><table><tr><th class='name'>Part of a wake-up<th>average"
		      "<th>p50<th>p99<th>p99.9<th>max<th>share<th class='bars'>\n");
	FOR_EACH(part, latency.parts, latency.part_count) {
		struct report_row row = report_part_row_of(&latency, part);

		if (!part->total_ns)
			continue;
		html_add_element(out, "<tr><td class='name'>", latency_part_label(part), "");
		for (size_t i = 0; i < ARRAY_SIZE(row.cells); i++)
			buf_printf(out, "<td>%s", row.cells[i]);
		buf_puts(out, "<td class='bars'><div class='bar'>");
		add_bar_piece(out, HTML_PALETTE_GREY, (double)part->total_ns,
			      (double)latency.total_ns);
		buf_puts(out, "</div>\n");
	}
	buf_puts(out, "</table></div>\n");
}

/* Without tracing, these counts are the only clue to the causes. */
static void add_interrupts(struct page *page, const struct noise_cpu *cpu)
{
	struct buf *out = &page->text;
	size_t shown = MIN(cpu->interrupt_count, page_limit(page, REPORT_SHOWN_INTERRUPTS));

	if (shown) {
		buf_puts(out, "<table><tr><th class='name'>Interrupts, from /proc<th>count\n");
		FOR_EACH(row, cpu->interrupts, shown) {
			html_add_element(out, "<tr><td class='name'>",
					 report_label_interrupt(row).text, "");
			buf_printf(out, "<td>%ju\n", (uintmax_t)row->count);
		}
		buf_puts(out, "</table>\n");
	}
	report_write_interrupts_remark(page, cpu, shown);
}

/* A gap has a row, and so has each link of its chain, so that all durations share a column. */
static void add_gap(const struct html_charts *charts, const struct noise_cpu *cpu,
		    const struct noise_gap *gap)
{
	struct buf *out = &charts->page->text;

	buf_printf(out, "<tr class='bold'><td>%s<td class='name'>at %s",
		   duration_label(gap->duration_ns).text,
		   report_gap_time(charts->result, gap).text);
	report_write_gap_steal(charts->page, gap);
	buf_puts(out, "<td class='bars'><div class='bar'>");
	FOR_EACH(link, gap->chain, gap->chain_count)
		add_bar_piece(out, html_palette_class_of(charts->palette, &link->id).text,
			      (double)link->duration_ns, (double)cpu->max_ns);
	buf_puts(out, "</div>\n");
	FOR_EACH(link, gap->chain, gap->chain_count) {
		AUTO_BUF struct buf text = { 0 };

		report_add_link(&text, link);
		buf_printf(out, "<tr class='link'><td>%s<td class='name keyed'>",
			   duration_label(link->duration_ns).text);
		html_palette_add_key(out, charts->palette, &link->id);
		html_add_text(out, buf_str(&text));
		report_write_link_stacks(charts->page, &charts->result->noise, gap, link);
		buf_puts(out, "<td class='bars'>\n");
		out->failed |= text.failed;
	}
}

static void add_worst_gaps(const struct html_charts *charts, const struct noise_cpu *cpu)
{
	struct buf *out = &charts->page->text;
	size_t shown = MIN(cpu->worst_count, page_limit(charts->page, SHOWN_GAPS));

	if (!shown)
		return;
	buf_printf(out,
		   "<table class='gaps'><tr><th>length<th class='name'>Worst %ss, with their "
		   "causes in order<th class='bars'>\n",
		   label_gap_noun(cpu));
	FOR_EACH(gap, cpu->worst, shown)
		add_gap(charts, cpu, gap);
	buf_puts(out, "</table>\n");
	report_write_more_gaps(charts->page, cpu, shown);
}

static void add_change_header(struct buf *out, const char *title)
{
	buf_printf(out, "<tr><th class='name'>%s<th>before<th>after<th>change<th class='bars'>\n",
		   title);
}

/* It leaves the last cell open, for bars. `cause` is NULL unless the row is that of one cause. */
static void add_change_row(struct page *page, struct report_compare_row row,
			   const struct compare_cause *cause)
{
	struct buf *out = &page->text;

	html_add_element(out, "<tr><td class='name'>", row.name.text, "");
	if (cause)
		report_compare_write_owner(page, cause);
	buf_printf(out, "<td>%s<td>%s<td>%s<td class='bars'>\n", row.values[COMPARE_BEFORE],
		   row.values[COMPARE_AFTER], row.change);
}

static void add_cause_changes(struct page *page, const struct compare_cpu *change)
{
	static const char *const classes[] = {
		[COMPARE_BEFORE] = "before", [COMPARE_AFTER] = "after"
	};
	struct buf *out = &page->text;
	size_t shown = MIN(change->cause_count, page_limit(page, SHOWN_CAUSES));
	double largest = 0;

	FOR_EACH(cause, change->causes, shown)
		FOR_EACH(rate, cause->ns_per_s, COMPARE_SIDES)
			largest = MAX(largest, *rate);
	add_change_header(out, noise_cpu_times_wakeups(change->sides[COMPARE_AFTER])
				       ? "Latency per second by cause"
				       : "Noise per second by cause");
	FOR_EACH(cause, change->causes, shown) {
		add_change_row(page, report_compare_row_of(cause), cause);
		for (int side = 0; side < COMPARE_SIDES; side++) {
			buf_puts(out, "<div class='bar half'>");
			add_bar_piece(out, classes[side], cause->ns_per_s[side], largest);
			buf_puts(out, "</div>");
		}
	}
	if (change->cause_count > shown)
		add_change_row(page, report_compare_rest_of(change, shown), NULL);
}

static void add_changes(struct page *page, const struct compare_cpu *change)
{
	struct report_compare_totals totals = report_compare_totals_of(change);

	buf_puts(&page->text, "<div class='scroll'><table>");
	add_change_header(&page->text, "The whole CPU");
	FOR_EACH(row, totals.rows, totals.count)
		add_change_row(page, *row, NULL);
	if (change->cause_count)
		add_cause_changes(page, change);
	buf_puts(&page->text, "</table></div>\n");
}

/* The line that stays visible when the section is folded. */
static void add_summary(struct buf *out, const struct html_cpu *section)
{
	const struct noise_cpu *cpu = section->cpu;
	struct rank_leader leader = rank_leader_of(cpu);

	buf_printf(out, "<summary>CPU %d: %s", cpu->cpu, report_label_typical(cpu).text);
	if (section->change && !noise_cpu_times_wakeups(cpu))
		buf_printf(out, " (before: %s)",
			   label_available(section->change->sides[COMPARE_BEFORE]).text);
	buf_printf(out, ", %ju %s%s", (uintmax_t)cpu->count, label_gap_noun(cpu),
		   plural(cpu->count));
	if (cpu->count)
		buf_printf(out, ", max %s", duration_label(cpu->max_ns).text);
	if (leader.total_ns)
		html_add_element(out,
				 " <span class='dim'>leading cause: ", label_leader(&leader).text,
				 "</span>");
	html_add_element(out, " <span class='tag'>", cpu->engine, "</span></summary>\n");
}

static int add_charts(const struct html_charts *charts, const struct html_cpu *section,
		      struct error *err)
{
	struct buf *out = &charts->page->text;

	if (!section->has_charts) {
		page_paragraph(charts->page, STYLE_DIM, "", "--all draws this CPU's charts.");
		return 0;
	}
	buf_puts(out, "<div class='charts'>");

	int rc = html_charts_add_timeline(charts, section->cpu, err);
	if (rc < 0)
		return rc;
	html_charts_add_histogram(out, section->cpu,
				  section->change ? section->change->sides[COMPARE_BEFORE] : NULL);
	buf_puts(out, "</div>");
	return 0;
}

int html_cpu_add(const struct html_charts *charts, const struct html_cpu *section,
		 struct error *err)
{
	struct buf *out = &charts->page->text;

	buf_puts(out, section->is_open ? "<details open>" : "<details>");
	add_summary(out, section);
	report_write_cpu_conditions(charts->page, section->cpu);

	int rc = add_charts(charts, section, err);
	if (rc < 0)
		return rc;
	if (section->change)
		add_changes(charts->page, section->change);
	add_parts(out, section->cpu);
	if (section->cpu->count)
		add_causes(charts, section->cpu);
	add_interrupts(charts->page, section->cpu);
	add_worst_gaps(charts, section->cpu);
	buf_puts(out, "</details>\n");
	return 0;
}
