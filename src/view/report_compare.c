/* Words and tables for a comparison of two runs. */
#include "view/report_compare.h"

#include <math.h>

#include "view/report.h"

#define SHOWN_CPUS 8
#define SHOWN_THREADS 6
#define SHOWN_CAUSES 12
#define NAME_WIDTH 40
#define COLUMNS " %12s %12s %12s"

static void set_change(struct report_compare_row *row, double before, double after)
{
	if (before == after)
		STR_COPY(row->change, "same");
	else if (after == 0)
		STR_COPY(row->change, "gone");
	else if (before == 0)
		STR_COPY(row->change, "new");
	else if (after >= 10 * before)
		STR_FORMAT(row->change, "x%.0f", after / before);
	else
		STR_FORMAT(row->change, "%+.1f%%", fmax(100 * (after / before - 1), -99.9));
}

static struct report_compare_row time_row(const char *name, double before_ns, double after_ns)
{
	const double times_ns[] = { [COMPARE_BEFORE] = before_ns, [COMPARE_AFTER] = after_ns };
	struct report_compare_row row;

	STR_COPY(row.name.text, name);
	for (int side = 0; side < COMPARE_SIDES; side++)
		if (times_ns[side] > 0)
			STR_COPY(row.values[side],
				 duration_label(MAX(llround(times_ns[side]), 1)).text);
		else
			STR_COPY(row.values[side], "none");
	set_change(&row, before_ns, after_ns);
	return row;
}

static bool both_time_wakeups(const struct compare_cpu *cpu)
{
	return noise_cpu_times_wakeups(cpu->sides[COMPARE_BEFORE]) &&
	       noise_cpu_times_wakeups(cpu->sides[COMPARE_AFTER]);
}

static double average_ns(uint64_t total_ns, uint64_t count)
{
	return (double)total_ns / (double)MAX(count, 1);
}

static double average_of_part(const struct noise_cpu *cpu, enum latency_part part)
{
	FOR_EACH(sums, cpu->latency.parts, cpu->latency.part_count)
		if (sums->part == part)
			return average_ns(sums->total_ns, cpu->count);
	return 0;
}

static void add_wakeup_rows(struct report_compare_totals *totals, const struct compare_cpu *cpu)
{
	const struct noise_cpu *before = cpu->sides[COMPARE_BEFORE];
	const struct noise_cpu *after = cpu->sides[COMPARE_AFTER];
	struct report_compare_row missed = { .name = { "missed periods" } };

	for (int side = 0; side < COMPARE_SIDES; side++)
		STR_FORMAT(missed.values[side], "%ju", (uintmax_t)cpu->sides[side]->latency.missed);
	set_change(&missed, (double)before->latency.missed, (double)after->latency.missed);
	totals->rows[totals->count++] = missed;
	totals->rows[totals->count++] =
		time_row("average", average_ns(before->noise_ns, before->count),
			 average_ns(after->noise_ns, after->count));
	if (!before->latency.split || !after->latency.split)
		return;
	for (enum latency_part part = 0; part < LATENCY_PARTS; part++) {
		char name[48];

		STR_FORMAT(name, "  of that, %s", latency_part_words[part]);
		if (average_of_part(before, part) || average_of_part(after, part))
			totals->rows[totals->count++] = time_row(
				name, average_of_part(before, part), average_of_part(after, part));
	}
}

static void add_gap_rows(struct report_compare_totals *totals, const struct compare_cpu *cpu)
{
	struct report_compare_row available = { .name = { "available" } };
	struct report_compare_row gaps = { .name = { "gaps per second" } };

	for (int side = 0; side < COMPARE_SIDES; side++) {
		STR_COPY(available.values[side], label_available(cpu->sides[side]).text);
		STR_FORMAT(gaps.values[side], "%.1f", cpu->gaps_per_s[side]);
	}
	set_change(&gaps, cpu->gaps_per_s[COMPARE_BEFORE], cpu->gaps_per_s[COMPARE_AFTER]);
	totals->rows[totals->count++] = available;
	totals->rows[totals->count++] =
		time_row("noise per second", cpu->noise_ns_per_s[COMPARE_BEFORE],
			 cpu->noise_ns_per_s[COMPARE_AFTER]);
	totals->rows[totals->count++] = gaps;
}

struct report_compare_totals report_compare_totals_of(const struct compare_cpu *cpu)
{
	const struct noise_cpu *before = cpu->sides[COMPARE_BEFORE];
	const struct noise_cpu *after = cpu->sides[COMPARE_AFTER];
	const struct report_compare_row lengths[] = {
		time_row("p50", (double)before->p50_ns, (double)after->p50_ns),
		time_row("p99", (double)before->p99_ns, (double)after->p99_ns),
		time_row("p99.9", (double)before->p999_ns, (double)after->p999_ns),
		time_row("max", (double)before->max_ns, (double)after->max_ns),
	};
	struct report_compare_totals totals = { .count = 0 };

	if (both_time_wakeups(cpu))
		add_wakeup_rows(&totals, cpu);
	else
		add_gap_rows(&totals, cpu);
	FOR_EACH(row, lengths, ARRAY_SIZE(lengths))
		totals.rows[totals.count++] = *row;
	return totals;
}

struct report_compare_thread report_compare_thread_of(const struct compare_threads_row *thread)
{
	const struct compare_threads_side *before = &thread->before, *after = &thread->after;
	struct report_compare_thread table = { .count = 0 };

	table.rows[table.count++] =
		time_row("longest stall", (double)before->max_ns, (double)after->max_ns);
	table.rows[table.count++] = time_row("p99", (double)before->p99_ns, (double)after->p99_ns);
	table.rows[table.count++] =
		time_row("stalled per second", before->stalled_ns_per_s, after->stalled_ns_per_s);
	if (before->wakeups || after->wakeups) {
		table.rows[table.count++] =
			time_row("average wake-up", average_ns(before->latency_ns, before->wakeups),
				 average_ns(after->latency_ns, after->wakeups));
		table.rows[table.count++] =
			time_row("longest wake-up", (double)before->max_latency_ns,
				 (double)after->max_latency_ns);
	}
	for (int reason = 0; reason < STALL_REASONS; reason++) {
		char name[48];

		STR_FORMAT(name, "longest of reason %s", stall_reason_names[reason]);
		if (before->reason_max_ns[reason] || after->reason_max_ns[reason])
			table.rows[table.count++] =
				time_row(name, (double)before->reason_max_ns[reason],
					 (double)after->reason_max_ns[reason]);
	}
	/* A thread that one run lacks has not lost its stalls. */
	FOR_EACH(row, table.rows, before->is_present && after->is_present ? 0 : table.count) {
		STR_COPY(row->values[before->is_present ? COMPARE_AFTER : COMPARE_BEFORE],
			 "not there");
		STR_COPY(row->change, "-");
	}
	return table;
}

struct report_compare_row report_compare_row_of(const struct compare_cause *cause)
{
	return time_row(label_cause(&cause->id).text, cause->ns_per_s[COMPARE_BEFORE],
			cause->ns_per_s[COMPARE_AFTER]);
}

void report_compare_write_owner(struct page *page, const struct compare_cause *cause)
{
	if (cause->owner)
		page_paragraph(page, STYLE_DIM, "      ", "%s", owner_label(cause->owner).text);
}

struct report_compare_row report_compare_rest_of(const struct compare_cpu *cpu, size_t shown)
{
	struct compare_cause rest = compare_unlisted_causes(cpu, shown);

	return time_row(label_more(cpu->cause_count - shown, "cause").text,
			rest.ns_per_s[COMPARE_BEFORE], rest.ns_per_s[COMPARE_AFTER]);
}

/* It names one CPU, since a mean over all of them would hide the one that matters. */
static void write_headline(struct page *page, const struct compare *compare)
{
	AUTO_BUF struct buf text = { 0 };

	if (!compare->cpu_count) {
		page_paragraph(page, STYLE_BOLD, "", "No CPU was measured in both runs.");
		return;
	}

	const struct noise_cpu *before = compare->cpus->sides[COMPARE_BEFORE];
	const struct noise_cpu *after = compare->cpus->sides[COMPARE_AFTER];
	buf_printf(&text, "On CPU %d", after->cpu);
	if (compare->cpu_count > 1)
		buf_printf(&text, ", which changed most of %zu", compare->cpu_count);
	if (both_time_wakeups(compare->cpus))
		buf_printf(&text, ", the average wake-up went from %s to %s",
			   duration_label(noise_cpu_latency(before).avg_ns).text,
			   duration_label(noise_cpu_latency(after).avg_ns).text);
	else
		buf_printf(&text, ", noise went from %s to %s of the time",
			   label_percent(noise_cpu_share(before)).text,
			   label_percent(noise_cpu_share(after)).text);
	buf_printf(&text, ", and the longest %s from %s to %s.", label_gap_noun(after),
		   duration_label(before->max_ns).text, duration_label(after->max_ns).text);
	if (compare->cpu_count > 1)
		buf_printf(&text, " On the rest, the longest %s went from %s to %s.",
			   label_gap_noun(after),
			   duration_label(compare->runs[COMPARE_BEFORE].others_max_ns).text,
			   duration_label(compare->runs[COMPARE_AFTER].others_max_ns).text);
	page_paragraph_of(page, STYLE_BOLD, "", &text);
}

static void write_thread_headline(struct page *page, const struct compare *compare)
{
	const struct compare_threads_row *thread = compare->threads;

	if (compare->thread_count && thread->before.is_present && thread->after.is_present)
		page_paragraph(page, STYLE_BOLD, "",
			       "The longest stall of thread %s%s went from %s to %s.", thread->name,
			       compare->thread_count > 1 ? ", which changed most," : "",
			       duration_label(thread->before.max_ns).text,
			       duration_label(thread->after.max_ns).text);
}

#define WARN(page, ...) page_paragraph(page, STYLE_WARNING, "Warning: ", __VA_ARGS__)

static void warn_about_run(struct page *page, const char *side, const struct compare_run *run,
			   const struct compare_run *other)
{
	if (!cpuset_is_empty(&run->only_here))
		WARN(page, "only the run %s measured %s.", side,
		     cpuset_label(&run->only_here).text);
	if (!cpuset_is_empty(&run->incomplete))
		WARN(page, "the run %s lost events, gaps or time on %s.", side,
		     cpuset_label(&run->incomplete).text);
	if (run->result->noise.not_traced[0])
		WARN(page, "the run %s had no tracing, so causes are not comparable%s.", side,
		     other->result->noise.not_traced[0]
			     ? ""
			     : ", and tracing lengthens each gap of the other run");
}

static const char *value_or_default(const char *value)
{
	return *value ? value : "the default";
}

static void write_warnings(struct page *page, const struct compare *compare)
{
	const struct compare_run *before = &compare->runs[COMPARE_BEFORE];
	const struct compare_run *after = &compare->runs[COMPARE_AFTER];

	FOR_EACH(mismatch, compare->mismatches, compare->mismatch_count)
		WARN(page, "the runs are not comparable: the %s was %s before and %s after.",
		     mismatch->what, value_or_default(mismatch->values[COMPARE_BEFORE]),
		     value_or_default(mismatch->values[COMPARE_AFTER]));
	if (compare->durations_differ)
		WARN(page,
		     "the runs' durations differ, so their maxima are not comparable: a longer "
		     "run meets rarer gaps.");
	if (compare->seems_swapped)
		WARN(page, "the run before is the later one; are the files swapped?");
	if (compare->thread_count && !str_equal(before->result->noise.workload.sight.calls,
						after->result->noise.workload.sight.calls))
		WARN(page,
		     "the runs saw system calls differently, so their stalls are not comparable.");
	if (before->result->noise.workload.sight.are_followed &&
	    after->result->noise.workload.sight.are_followed &&
	    before->result->noise.workload.sight.has_sleeps !=
		    after->result->noise.workload.sight.has_sleeps)
		WARN(page, "only one run could see locks and I/O, so stalls are not compared.");
	warn_about_run(page, "before", before, after);
	warn_about_run(page, "after", after, before);
}

static void write_run(struct page *page, const char *lead, const struct result *result)
{
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s, %s, for %s", result->host.name, report_time(result, 0, true).text,
		   duration_label(result->noise.duration_ns).text);
	if (result->verdict != VERDICT_NONE)
		buf_printf(&text, ", verdict \"%s\"", result_verdict_name(result));
	page_paragraph_of(page, STYLE_DIM, lead, &text);
}

static void write_unless_empty(struct page *page, const char *lead, const char *text)
{
	if (*text)
		page_paragraph(page, STYLE_PLAIN, lead, "%s", text);
}

void report_compare_write_summary(struct page *page, const struct compare *compare)
{
	const struct compare_run *before = &compare->runs[COMPARE_BEFORE];
	const struct compare_run *after = &compare->runs[COMPARE_AFTER];

	write_thread_headline(page, compare);
	write_headline(page, compare);
	write_warnings(page, compare);
	page_blank(page);
	write_run(page, "Before: ", before->result);
	write_run(page, "After:  ", after->result);
	write_unless_empty(page, "Boot options added: ", after->boot_options);
	write_unless_empty(page, "Boot options removed: ", before->boot_options);
	write_unless_empty(page, "Findings gone: ", before->findings);
	write_unless_empty(page, "Findings new: ", after->findings);
}

static void write_row(struct page *page, struct report_compare_row row)
{
	page_indented_row(page, STYLE_PLAIN, row.name.text, NAME_WIDTH, COLUMNS,
			  row.values[COMPARE_BEFORE], row.values[COMPARE_AFTER], row.change);
}

static void write_cpu(struct page *page, const struct compare_cpu *cpu)
{
	struct report_compare_totals totals = report_compare_totals_of(cpu);
	size_t shown = MIN(cpu->cause_count, page_limit(page, SHOWN_CAUSES));
	char name[16];

	STR_FORMAT(name, "CPU %d", cpu->sides[COMPARE_AFTER]->cpu);
	page_blank(page);
	page_row(page, STYLE_BOLD, name, NAME_WIDTH, COLUMNS, "before", "after", "change");
	FOR_EACH(row, totals.rows, totals.count)
		write_row(page, *row);
	if (!shown)
		return;
	page_paragraph(page, STYLE_DIM, "  ", "%s per second by cause, largest change first",
		       both_time_wakeups(cpu) ? "Latency" : "Noise");
	FOR_EACH(cause, cpu->causes, shown) {
		write_row(page, report_compare_row_of(cause));
		report_compare_write_owner(page, cause);
	}
	if (cpu->cause_count > shown)
		write_row(page, report_compare_rest_of(cpu, shown));
}

static void write_threads(struct page *page, const struct compare *compare)
{
	size_t shown = MIN(compare->thread_count, page_limit(page, SHOWN_THREADS));

	FOR_EACH(thread, compare->threads, shown) {
		struct report_compare_thread table = report_compare_thread_of(thread);
		char name[CAUSE_NAME_SIZE + 8];

		STR_FORMAT(name, "Thread %s", thread->name);
		page_blank(page);
		page_row(page, STYLE_BOLD, name, NAME_WIDTH, COLUMNS, "before", "after", "change");
		FOR_EACH(row, table.rows, table.count)
			write_row(page, *row);
	}
	if (compare->thread_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(compare->thread_count - shown, "thread").text);
}

void report_compare_write(struct page *page, const struct compare *compare)
{
	size_t shown = MIN(compare->cpu_count, page_limit(page, SHOWN_CPUS));

	report_compare_write_summary(page, compare);
	write_threads(page, compare);
	FOR_EACH(cpu, compare->cpus, shown)
		write_cpu(page, cpu);
	if (compare->cpu_count > shown) {
		page_blank(page);
		page_paragraph(page, STYLE_PLAIN, "",
			       "Noise changed by at most %s of the time on %s.",
			       label_percent(compare->cpus[shown].change).text,
			       label_more(compare->cpu_count - shown, "CPU").text);
	}
}
