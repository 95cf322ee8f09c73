/* The two tables of a recording, as text and as HTML. */
#include "view/spikes.h"

#include "view/html_style.h"
#include "view/html_text.h"
#include "view/report.h"
#include "view/unread.h"

#define VICTIM_WIDTH 17
#define CAUSE_WIDTH 27
#define COUNTED_CAUSE_WIDTH 48

static struct page_label label_when(const struct spikes_entry *entry)
{
	struct page_label label = report_date_and_time(entry->unix_ns, entry->utc_offset_s);

	label.text[sizeof("2000-01-01 00:00:00.000") - 1] = '\0';
	return label;
}

static struct page_label label_victim(const struct spikes_entry *entry)
{
	struct page_label label;

	if (entry->victim[0])
		STR_FORMAT(label.text, "%s (%d)", entry->victim, entry->victim_tid);
	else
		STR_FORMAT(label.text, "CPU %d", entry->cpu);
	return label;
}

static void write_headline(struct page *page, const struct spikes *spikes)
{
	const struct spikes_entry *longest = spikes->entries;

	FOR_EACH(entry, spikes->entries, spikes->count)
		longest = entry->duration_ns > longest->duration_ns ? entry : longest;
	page_paragraph(page, STYLE_BOLD, "",
		       "%zu spike%s saved on %s. The longest took %s from %s at %s (%s).",
		       spikes->count, spikes->count == 1 ? " was" : "s were", longest->host,
		       duration_label(longest->duration_ns).text, label_victim(longest).text,
		       label_when(longest).text, longest->cause);
	page_paragraph(
		page, STYLE_DIM, "",
		"A recording keeps only its longest spikes, so the counts may leave out shorter "
		"ones. For the longest in full, run quietcore report on %s.",
		longest->file);
}

static void write_text_entry(struct page *page, const struct spikes_entry *entry)
{
	AUTO_BUF struct buf cells = { 0 };

	text_add_cell(&cells, label_victim(entry).text, VICTIM_WIDTH);
	buf_puts(&cells, " ");
	page_add_cut(&cells, entry->cause, CAUSE_WIDTH);
	page_row(page, STYLE_PLAIN, label_when(entry).text, 23, " %8s  %s",
		 duration_label(entry->duration_ns).text, buf_str(&cells));
	page->text.failed |= cells.failed;
	if (page->shows_all)
		page_paragraph(page, STYLE_DIM, "    ", "%s%s%s, in %s", entry->cause,
			       entry->ended_by[0] ? ", ended by " : "", entry->ended_by,
			       entry->file);
}

static void write_text_tables(struct page *page, const struct spikes *spikes)
{
	page_blank(page);
	page_row(page, STYLE_BOLD, "Time", 23, " %8s  %-*s %s", "length", VICTIM_WIDTH, "victim",
		 "leading cause");
	FOR_EACH(entry, spikes->entries, spikes->count)
		write_text_entry(page, entry);
	page_blank(page);
	page_row(page, STYLE_BOLD, "By cause", COUNTED_CAUSE_WIDTH, " %8s %9s %9s", "spikes",
		 "total", "longest");
	FOR_EACH(cause, spikes->causes, spikes->cause_count)
		page_indented_row(page, STYLE_PLAIN, cause->cause, COUNTED_CAUSE_WIDTH,
				  " %8ju %9s %9s", (uintmax_t)cause->count,
				  duration_label(cause->total_ns).text,
				  duration_label(cause->max_ns).text);
}

static void write_html_tables(struct page *page, const struct spikes *spikes)
{
	struct buf *out = &page->text;

	page_heading(page, "Spikes, in time order");
	buf_puts(out,
		 "<div class='scroll'><table class='spikes'><tr><th class='name'>Time<th>length"
		 "<th class='name'>victim<th class='name'>leading cause<th class='name'>ended by"
		 "<th class='name'>file\n");
	FOR_EACH(entry, spikes->entries, spikes->count) {
		buf_printf(out, "<tr><td class='name'>%s<td>%s", label_when(entry).text,
			   duration_label(entry->duration_ns).text);
		html_add_element(out, "<td class='name'>", label_victim(entry).text, "");
		html_add_element(out, "<td class='name'>", entry->cause, "");
		html_add_element(out, "<td class='name'>", entry->ended_by, "");
		html_add_element(out, "<td class='name dim'>", entry->file, "\n");
	}
	buf_puts(out, "</table></div>\n");
	page_heading(page, "By cause");
	buf_puts(out, "<table><tr><th class='name'>Cause<th>spikes<th>total<th>longest\n");
	FOR_EACH(cause, spikes->causes, spikes->cause_count) {
		html_add_element(out, "<tr><td class='name'>", cause->cause, "");
		buf_printf(out, "<td>%ju<td>%s<td>%s\n", (uintmax_t)cause->count,
			   duration_label(cause->total_ns).text,
			   duration_label(cause->max_ns).text);
	}
	buf_puts(out, "</table>\n");
}

void spikes_write(struct page *page, const struct spikes *spikes)
{
	if (page->is_html)
		buf_printf(&page->text,
			   HTML_STYLE_START "%s</style>\n<title>quietcore: recorded spikes</title>"
					    "</head>\n<body><header><h1>Recorded spikes</h1>\n",
			   html_style);
	write_headline(page, spikes);
	buf_puts(&page->text, page->is_html ? "</header>\n" : "");
	if (page->is_html)
		write_html_tables(page, spikes);
	else
		write_text_tables(page, spikes);
	unread_write(page, &spikes->unread);
	buf_puts(&page->text, page->is_html ? "</body></html>\n" : "");
}
