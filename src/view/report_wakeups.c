/* The report's parts on wake-ups from timers: the headline, their parts, and the threads' table. */
#include "view/report.h"

#define SHOWN_THREADS 8
#define NAME_WIDTH 25
#define PART_WIDTH 21
#define THREAD_COLUMNS " %9s %8s %8s %8s %8s %8s"
#define PART_COLUMNS " %9s %9s %9s %9s %9s %7s"
#define REMARK_LEAD "      "

static void add_longest(struct buf *text, const struct result *result,
			const struct noise_latency *latency)
{
	const struct noise_link *leader =
		latency->worst_count ? noise_gap_leader(latency->worst) : NULL;

	buf_printf(text, " was woken up to %s late", duration_label(latency->max_ns).text);
	if (latency->worst_count)
		buf_printf(text, ", at %s", report_gap_time(result, latency->worst).text);
	if (leader && leader->id.kind != CAUSE_UNKNOWN)
		buf_printf(text, ", %s %s",
			   leader->duration_ns > latency->worst->duration_ns / 2
				   ? "mainly due to"
				   : "with the largest part due to",
			   label_cause(&leader->id).text);
	if (leader && leader->origin[0] && noise_link_relation(leader) == RELATION_DURING)
		buf_printf(text, ", while thread %s was running", leader->origin);
	buf_puts(text, ".");
}

static void add_average(struct buf *text, const struct noise_latency *latency)
{
	const struct latency_part_sums *largest = NULL;

	FOR_EACH(part, latency->parts, latency->part_count)
		if (!largest || part->total_ns > largest->total_ns)
			largest = part;
	buf_printf(text, " The average of %ju wake-up%s was %s", (uintmax_t)latency->count,
		   plural(latency->count), duration_label(latency->avg_ns).text);
	if (largest && largest->part != LATENCY_UNKNOWN)
		buf_printf(text, ", and its largest part was %s", latency_part_label(largest));
	buf_puts(text, ".");
	if (latency->missed)
		buf_printf(text, " %ju period%s missed.", (uintmax_t)latency->missed,
			   latency->missed == 1 ? " was" : "s were");
}

bool report_write_cpu_wakeup_headline(struct page *page, const struct result *result,
				      const struct rank *rank)
{
	AUTO_BUF struct buf text = { 0 };
	size_t probed = 0;

	for (size_t place = 0; place < rank->count; place++)
		probed += noise_cpu_times_wakeups(rank->cpus[place]);
	if (!probed)
		return false;

	struct noise_latency latency = noise_cpu_latency(rank->cpus[0]);
	buf_printf(&text, "The probe on CPU %d", rank->cpus[0]->cpu);
	if (probed > 1)
		buf_printf(&text, ", the slowest of %zu,", probed);
	if (latency.count) {
		add_longest(&text, result, &latency);
		add_average(&text, &latency);
	} else {
		buf_puts(&text, " had no wake-up in that time.");
	}
	page_paragraph_of(page, STYLE_BOLD, "", &text);
	return true;
}

bool report_write_thread_wakeup_headline(struct page *page, const struct result *result)
{
	const struct noise_thread *thread = noise_workload_latest_woken(&result->noise.workload);
	AUTO_BUF struct buf text = { 0 };

	if (!thread)
		return false;
	buf_printf(&text, "Thread %s (%d)", thread->name, task_shown_tid(&thread->ids));
	add_longest(&text, result, &thread->latency);
	add_average(&text, &thread->latency);
	page_paragraph_of(page, STYLE_BOLD, "", &text);
	return true;
}

void report_write_wakeup_counts(struct page *page, const struct noise_latency *latency,
				const char *lead)
{
	AUTO_BUF struct buf text = { 0 };

	if (latency->period_ns)
		buf_printf(&text, "Every %s; %ju period%s missed",
			   duration_label_exact(latency->period_ns).text,
			   (uintmax_t)latency->missed, plural(latency->missed));
	if (latency->overruns)
		buf_printf(&text, "%s%ju deadline%s passed before the thread was asleep",
			   text.length ? "; " : "", (uintmax_t)latency->overruns,
			   plural(latency->overruns));
	if (latency->split && latency->split < latency->count)
		buf_printf(&text, "%s%ju not wholly explained, as trace events are missing",
			   text.length ? "; " : "", (uintmax_t)(latency->count - latency->split));
	page_paragraph_of(page, STYLE_PLAIN, lead, &text);
}

static void set_cells(struct report_row *row, size_t first, const uint64_t *values_ns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		STR_COPY(row->cells[first + i],
			 values_ns[i] ? duration_label(values_ns[i]).text : "0");
}

struct report_row report_part_row_of(const struct noise_latency *latency,
				     const struct latency_part_sums *part)
{
	const uint64_t values_ns[] = { part->total_ns / MAX(latency->count, 1), part->p50_ns,
				       part->p99_ns, part->p999_ns, part->max_ns };
	struct report_row row;

	set_cells(&row, 0, values_ns, ARRAY_SIZE(values_ns));
	STR_FORMAT(row.cells[5], "%.1f%%",
		   100 * (double)part->total_ns / (double)MAX(latency->total_ns, 1));
	return row;
}

void report_write_parts(struct page *page, const struct noise_latency *latency)
{
	if (!latency->split)
		return;
	page_blank(page);
	page_row(page, STYLE_DIM, "  Part of a wake-up", PART_WIDTH, PART_COLUMNS, "average", "p50",
		 "p99", "p99.9", "max", "share");
	FOR_EACH(part, latency->parts, latency->part_count) {
		struct report_row row = report_part_row_of(latency, part);

		if (part->total_ns)
			page_indented_row(page, STYLE_PLAIN, latency_part_label(part), PART_WIDTH,
					  PART_COLUMNS, row.cells[0], row.cells[1], row.cells[2],
					  row.cells[3], row.cells[4], row.cells[5]);
	}
}

struct report_row report_wakeup_row_of(const struct noise_latency *latency)
{
	const uint64_t values_ns[] = { latency->min_ns, latency->avg_ns, latency->p99_ns,
				       latency->p999_ns, latency->max_ns };
	struct report_row row;

	STR_FORMAT(row.cells[0], "%ju", (uintmax_t)latency->count);
	set_cells(&row, 1, values_ns, ARRAY_SIZE(values_ns));
	return row;
}

void report_write_thread_wakeups(struct page *page, const struct result *result,
				 const struct noise_latency *latency)
{
	AUTO_BUF struct buf parts = { 0 }, worst = { 0 };

	report_write_wakeup_counts(page, latency, REMARK_LEAD);
	FOR_EACH(part, latency->parts, latency->part_count)
		if (part->total_ns >= MAX(latency->count, 1))
			buf_printf(&parts, "%s%s %s",
				   parts.length ? ", " : "On average: ", latency_part_label(part),
				   duration_label(part->total_ns / MAX(latency->count, 1)).text);
	page_paragraph_of(page, STYLE_PLAIN, REMARK_LEAD, &parts);
	FOR_EACH(wakeup, latency->worst, MIN(latency->worst_count, page_limit(page, 1))) {
		buf_clear(&worst);
		buf_printf(&worst, "%s at %s:", duration_label(wakeup->duration_ns).text,
			   report_gap_time(result, wakeup).text);
		FOR_EACH(link, wakeup->chain, wakeup->chain_count)
			buf_printf(&worst, "%s %s %s", link == wakeup->chain ? "" : ",",
				   label_cause(&link->id).text,
				   duration_label(link->duration_ns).text);
		page_paragraph_of(page, STYLE_PLAIN, REMARK_LEAD, &worst);
	}
}

static int latest_first(const void *left, const void *right)
{
	const struct noise_thread *a = *(const void *const *)left, *b = *(const void *const *)right;

	return COMPARE(b->latency.max_ns, a->latency.max_ns) ?: COMPARE(a, b);
}

void report_list_woken_threads(const struct noise_workload *workload, struct report_woken *out)
{
	out->count = 0;
	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (thread->latency.count && out->count < ARRAY_SIZE(out->threads))
			out->threads[out->count++] = thread;
	qsort(out->threads, out->count, sizeof(const struct noise_thread *), latest_first);
}

void report_write_woken_remarks(struct page *page, const struct noise_workload *workload,
				const struct report_woken *woken, size_t shown)
{
	if (woken->count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(woken->count - shown, "thread").text);
	if (woken->threads[0]->latency.ends_at_switch)
		page_paragraph(
			page, STYLE_DIM, "  ",
			"Each ends as its thread gets the CPU; --syscalls adds the return to "
			"user space.");
	if (workload->untimed_wakeups)
		page_paragraph(page, STYLE_WARNING, "  ",
			       "%ju more could not be timed: their events were missing, the timer "
			       "was on a CPU outside -c, or "
			       "too many threads slept on timers.",
			       (uintmax_t)workload->untimed_wakeups);
}

void report_write_woken_threads(struct page *page, const struct result *result)
{
	struct report_woken woken;

	report_list_woken_threads(&result->noise.workload, &woken);

	size_t shown = MIN(woken.count, page_limit(page, SHOWN_THREADS));
	if (!shown)
		return;
	page_blank(page);
	page_row(page, STYLE_BOLD, REPORT_WOKEN_HEADING, NAME_WIDTH, THREAD_COLUMNS, "count", "min",
		 "average", "p99", "p99.9", "max");
	for (size_t i = 0; i < shown; i++) {
		const struct noise_thread *thread = woken.threads[i];
		struct report_row row = report_wakeup_row_of(&thread->latency);
		char name[sizeof(thread->name) + 16];

		STR_FORMAT(name, "%d %s", task_shown_tid(&thread->ids), thread->name);
		page_indented_row(page, STYLE_PLAIN, name, NAME_WIDTH, THREAD_COLUMNS, row.cells[0],
				  row.cells[1], row.cells[2], row.cells[3], row.cells[4],
				  row.cells[5]);
		report_write_thread_wakeups(page, result, &thread->latency);
	}
	report_write_woken_remarks(page, &result->noise.workload, &woken, shown);
}
