/* The HTML forms of the tables that view/report_stalls.c and report_workload.c write as text. */
#include "view/html_threads.h"

#include "view/html_text.h"
#include "view/report.h"
#include "view/report_compare.h"

#define SHOWN_STALLED_THREADS 16

static void add_cells(struct buf *out, const struct report_row *row)
{
	for (size_t i = 0; i < ARRAY_SIZE(row->cells); i++)
		buf_printf(out, "<td>%s", row->cells[i]);
	buf_puts(out, "\n");
}

void html_threads_add_stalls(struct page *page, const struct noise_workload *workload)
{
	size_t shown = MIN(workload->thread_count, page_limit(page, SHOWN_STALLED_THREADS));
	struct buf *out = &page->text;

	if (!shown || !workload->sight.are_followed)
		return;
	page_heading(page, "Stalls by thread");
	buf_puts(out, "<div class='scroll'><table><tr><th class='name'>Thread<th>CPU<th>policy"
		      "<th>stalls<th>p50<th>p99<th>max\n");
	FOR_EACH(thread, workload->threads, shown) {
		struct report_row row = report_stall_row_of(thread);

		html_add_element(out, "<tr><td class='name'>", thread->name, "");
		buf_printf(out, " (%d)", task_shown_tid(&thread->ids));
		if (!thread->is_unwatched)
			report_write_thread_time(page, thread);
		add_cells(out, &row);
	}
	buf_puts(out, "</table></div>\n");
	if (workload->thread_count > shown)
		page_paragraph(page, STYLE_DIM, "", "%s",
			       label_more(workload->thread_count - shown, "thread").text);
}

void html_threads_add_wakeups(struct page *page, const struct result *result)
{
	struct buf *out = &page->text;
	struct report_woken woken;

	report_list_woken_threads(&result->noise.workload, &woken);

	size_t shown = MIN(woken.count, page_limit(page, SHOWN_STALLED_THREADS));
	if (!shown)
		return;
	page_heading(page, REPORT_WOKEN_HEADING);
	buf_puts(out, "<div class='scroll'><table><tr><th class='name'>Thread<th>count<th>min"
		      "<th>average<th>p99<th>p99.9<th>max\n");
	for (size_t i = 0; i < shown; i++) {
		const struct noise_thread *thread = woken.threads[i];
		struct report_row row = report_wakeup_row_of(&thread->latency);

		html_add_element(out, "<tr><td class='name'>", thread->name, "");
		buf_printf(out, " (%d)", task_shown_tid(&thread->ids));
		report_write_thread_wakeups(page, result, &thread->latency);
		add_cells(out, &row);
	}
	buf_puts(out, "</table></div>\n");
	report_write_woken_remarks(page, &result->noise.workload, &woken, shown);
}

static void add_thread(struct page *page, const struct noise_workload *workload,
		       const struct noise_thread *thread)
{
	struct buf *out = &page->text;

	html_add_element(out, "<tr><td class='name'>", thread->name, "");
	buf_printf(out, " (%d)", task_shown_tid(&thread->ids));
	report_write_thread_owner(page, workload, thread);
	if (thread->is_unwatched) {
		buf_puts(out, "<td>-<td>-<td>-<td>-<td>-<td>-<td>-<td>-\n");
		return;
	}
	buf_printf(out, "<td>%s<td>%s<td>%s<td>%ju<td>%s<td>%ju<td>%ju<td>%s\n",
		   duration_label(thread->run_ns).text, duration_label(thread->noise_ns).text,
		   thread->count ? duration_label(thread->max_ns).text : "-",
		   (uintmax_t)thread->wakeups,
		   thread->wakeups ? duration_label(thread->wakeup_max_ns).text : "-",
		   (uintmax_t)thread->migrations,
		   (uintmax_t)(thread->minor_faults + thread->major_faults),
		   duration_label(thread->fault_ns).text);
}

void html_threads_add_gaps(struct page *page, const struct noise_result *noise)
{
	if (!noise->workload.thread_count)
		return;
	page_heading(page, "Watched threads");
	buf_puts(&page->text,
		 "<div class='scroll'><table><tr><th class='name'>Thread<th>ran<th>lost"
		 "<th>longest gap<th>wake-ups<th>slowest wake-up<th>migrations"
		 "<th>page faults<th>time in faults\n");
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		add_thread(page, &noise->workload, thread);
	buf_puts(&page->text, "</table></div>\n");
	report_write_thread_remarks(page, noise, noise->workload.thread_count);
}

void html_threads_add_changes(struct page *page, const struct compare *compare)
{
	size_t shown = MIN(compare->thread_count, page_limit(page, SHOWN_STALLED_THREADS));
	struct buf *out = &page->text;

	if (!shown)
		return;
	buf_puts(out, "<div class='scroll'><table>");
	FOR_EACH(thread, compare->threads, shown) {
		struct report_compare_thread table = report_compare_thread_of(thread);

		html_add_element(out, "<tr><th class='name'>Thread ", thread->name,
				 "<th>before<th>after<th>change\n");
		FOR_EACH(row, table.rows, table.count)
			buf_printf(out, "<tr><td class='name'>%s<td>%s<td>%s<td>%s\n",
				   row->name.text, row->values[COMPARE_BEFORE],
				   row->values[COMPARE_AFTER], row->change);
	}
	buf_puts(out, "</table></div>\n");
	if (compare->thread_count > shown)
		page_paragraph(page, STYLE_DIM, "", "%s",
			       label_more(compare->thread_count - shown, "thread").text);
}
