/* One CPU's section of the report: its gaps by length, its causes and its worst gaps. */
#include <math.h>

#include "result/key_frames.h"
#include "view/report.h"

#define SHOWN_CAUSES 8
#define SHOWN_GAPS 3
#define HISTOGRAM_ROWS 12
#define BAR_WIDTH 40
#define CAUSE_WIDTH 42
#define REMARK_LEAD "      "

/* The rows of the histogram start at 1, 2, 5, 10, ..., or, by decades, at 1, 10, 100, ... */
static uint64_t next_bound(uint64_t bound, bool by_decades)
{
	uint64_t digit = bound;

	while (digit >= 10)
		digit /= 10;
	if (bound > UINT64_MAX / 10)
		return UINT64_MAX;
	if (by_decades)
		return bound * 10;
	return digit == 2 ? bound / 2 * 5 : bound * 2;
}

static uint64_t first_bound(const struct noise_cpu *cpu, bool by_decades)
{
	uint64_t bound = 100;

	while (next_bound(bound, by_decades) <= cpu->histogram->from_ns)
		bound = next_bound(bound, by_decades);
	return bound;
}

static uint64_t gaps_between(const struct noise_cpu *cpu, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t count = 0;

	FOR_EACH(bucket, cpu->histogram, cpu->histogram_count)
		if (bucket->from_ns >= from_ns && bucket->from_ns < to_ns)
			count += bucket->count;
	return count;
}

static void write_histogram(struct page *page, const struct noise_cpu *cpu)
{
	uint64_t largest_count = 1;
	int rows = 0;

	if (!cpu->histogram_count)
		return;
	for (uint64_t bound = first_bound(cpu, false); bound <= cpu->max_ns; rows++)
		bound = next_bound(bound, false);

	bool by_decades = rows > HISTOGRAM_ROWS;
	uint64_t first = first_bound(cpu, by_decades);
	for (uint64_t bound = first; bound <= cpu->max_ns; bound = next_bound(bound, by_decades))
		largest_count =
			MAX(largest_count, gaps_between(cpu, bound, next_bound(bound, by_decades)));
	page_blank(page);
	page_row(page, STYLE_DIM, noise_cpu_times_wakeups(cpu) ? "  Latency" : "  Gap length", 20,
		 "%10s  (log scale)", "count");
	for (uint64_t bound = first; bound <= cpu->max_ns; bound = next_bound(bound, by_decades)) {
		uint64_t to_ns = next_bound(bound, by_decades),
			 count = gaps_between(cpu, bound, to_ns);
		AUTO_BUF struct buf bar = { 0 };
		char range[64];

		buf_repeat(&bar, '#',
			   lround(BAR_WIDTH * log1p((double)count) / log1p((double)largest_count)));
		STR_FORMAT(range, "  %6s - %s", duration_label_exact(bound).text,
			   duration_label_exact(to_ns).text);
		page_row(page, STYLE_PLAIN, range, 20, "%10ju  %s", (uintmax_t)count,
			 buf_str(&bar));
	}
}

static void add_absent(struct buf *text, const struct page *page, const char *words,
		       const char *reason)
{
	buf_puts(text, words);
	if (page->shows_all)
		buf_printf(text, " (%s)", reason);
}

/* SMIs and steal time are what usually lies behind time that the kernel's events do not explain. */
static void write_smis_and_steal(struct page *page, const struct noise_cpu *cpu, const char *lead)
{
	const char *no_smis = noise_cpu_absent(cpu, "smi_count");
	const char *no_steal = noise_cpu_absent(cpu, "steal_ns");
	AUTO_BUF struct buf text = { 0 };

	if (no_smis)
		add_absent(&text, page, "SMIs not counted", no_smis);
	else
		buf_printf(&text, "%ju SMI%s", (uintmax_t)cpu->smi_count, plural(cpu->smi_count));
	if (no_steal && !cpu->unexplained_steal_ns)
		add_absent(&text, page, "; steal time not known", no_steal);
	else if (cpu->steal_ns > cpu->unexplained_steal_ns || !cpu->unexplained_steal_ns)
		buf_printf(&text, "; steal time %s%s",
			   cpu->steal_ns ? duration_label(cpu->steal_ns).text : "under 10 ms",
			   cpu->unexplained_steal_ns ? " in the whole run" : "");
	page_paragraph_of(page, STYLE_DIM, lead, &text);
}

/* The cause under which SMIs and steal time are shown, or NULL. */
static const struct cause *find_unexplained(const struct noise_cpu *cpu)
{
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (cause->id.kind == CAUSE_UNEXPLAINED ||
		    (cause->id.kind == CAUSE_UNKNOWN && !cpu->lost_events && !cpu->latency.split))
			return cause;
	return NULL;
}

static void write_group(struct page *page, const struct cause *cause)
{
	const struct cause_parent *parent = &cause->parent;
	AUTO_BUF struct buf text = { 0 };

	if (cause->threads && cause->has_ended) {
		buf_printf(&text, "%ju short-lived threads", (uintmax_t)cause->threads);
	} else if (cause->threads) {
		buf_printf(&text, "a pool of %ju threads", (uintmax_t)cause->threads);
		if (cause->id.task.pid)
			buf_printf(&text, " in process %d", cause->id.task.pid);
	}
	if (parent->ids.tid)
		buf_printf(&text, "%sstarted by %s (%d)", text.length ? ", " : "", parent->name,
			   parent->ids.tid);
	page_paragraph_of(page, STYLE_DIM, REMARK_LEAD, &text);
}

static void write_owner_and_period(struct page *page, const struct cause *cause)
{
	AUTO_BUF struct buf text = { 0 };

	report_add_owner(&text, &cause->owner, cause->cgroup);
	if (page->shows_all && owner_is_known(&cause->owner) && cause->cgroup[0])
		buf_printf(&text, ", cgroup %s", cause->cgroup);
	if (cause->period_ns)
		buf_printf(&text, "%severy %s", text.length ? "; " : "",
			   duration_label(cause->period_ns).text);
	page_paragraph_of(page, STYLE_PLAIN, REMARK_LEAD, &text);
}

void report_write_cause_remarks(struct page *page, const struct noise_cpu *cpu,
				const struct cause *cause)
{
	if (cause->over_limit)
		page_paragraph(page, STYLE_WARNING, REMARK_LEAD, "led %ju %s%s over the limit",
			       (uintmax_t)cause->over_limit, label_gap_noun(cpu),
			       plural(cause->over_limit));
	write_owner_and_period(page, cause);
	write_group(page, cause);
	if (cause->summary)
		page_paragraph(page, STYLE_DIM, REMARK_LEAD, "%s", cause->summary);
	if (cause->id.kind == CAUSE_UNKNOWN && cpu->lost_events)
		page_paragraph(page, STYLE_DIM, REMARK_LEAD, "%ju trace events were lost",
			       (uintmax_t)cpu->lost_events);
	if (cause == find_unexplained(cpu))
		write_smis_and_steal(page, cpu, REMARK_LEAD);
	if (cause->id.kind == CAUSE_UNEXPLAINED)
		report_write_unexplained_parts(page, cpu, cause);
	report_write_cause_stacks(page, cpu, cause);
}

void report_write_causes_remark(struct page *page, const struct noise_cpu *cpu)
{
	if (!find_unexplained(cpu) && (cpu->smi_count || cpu->steal_ns))
		write_smis_and_steal(page, cpu, "  ");
	report_write_stacks_remark(page, cpu);
}

static void write_cause_row(struct page *page, const struct noise_cpu *cpu, const char *name,
			    struct rank_sums sums)
{
	page_indented_row(page, STYLE_PLAIN, name, CAUSE_WIDTH, " %9ju %9s %9s %7s",
			  (uintmax_t)sums.count, duration_label(sums.total_ns).text,
			  duration_label(sums.max_ns).text,
			  label_noise_share(cpu, sums.total_ns).text);
}

static void write_causes(struct page *page, const struct noise_cpu *cpu)
{
	size_t limit = page_limit(page, SHOWN_CAUSES);
	struct rank_sums rest = rank_unlisted_causes(cpu, limit);

	page_blank(page);
	page_row(page, STYLE_DIM, "  Cause", CAUSE_WIDTH, " %9s %9s %9s %7s", "count", "total",
		 "max", "share");
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (!rank_cause_is_listed(cpu, cause, limit))
			continue;
		write_cause_row(page, cpu, label_cause(&cause->id).text, rank_sums_of(cause));
		report_write_cause_remarks(page, cpu, cause);
	}
	if (rest.members)
		write_cause_row(page, cpu, label_more(rest.members, "cause").text, rest);
	report_write_causes_remark(page, cpu);
}

struct page_label report_label_interrupt(const struct noise_count *row)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s %s", row->is_soft ? "softirq" : row->label, row->name);
	return label;
}

void report_write_interrupts_remark(struct page *page, const struct noise_cpu *cpu, size_t shown)
{
	const char *missing = noise_cpu_absent(cpu, "interrupts");

	if (missing)
		page_paragraph(page, STYLE_DIM, "  ", "No interrupt counts: %s.", missing);
	else if (cpu->interrupt_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(cpu->interrupt_count - shown, "interrupt").text);
}

static void write_interrupts(struct page *page, const struct noise_cpu *cpu)
{
	size_t shown = MIN(cpu->interrupt_count, page_limit(page, REPORT_SHOWN_INTERRUPTS));

	if (!shown && !noise_cpu_absent(cpu, "interrupts"))
		return;
	page_blank(page);
	if (shown)
		page_row(page, STYLE_DIM, "  Interrupts, from /proc", CAUSE_WIDTH, " %9s", "count");
	FOR_EACH(row, cpu->interrupts, shown)
		page_indented_row(page, STYLE_PLAIN, report_label_interrupt(row).text, CAUSE_WIDTH,
				  " %9ju", (uintmax_t)row->count);
	report_write_interrupts_remark(page, cpu, shown);
}

void report_add_link(struct buf *out, const struct noise_link *link)
{
	const char *words = key_frames_relation_words(noise_link_relation(link));

	buf_puts(out, label_cause(&link->id).text);
	if (link->function[0])
		buf_printf(out, " in %s", link->function);
	if (link->origin[0])
		buf_printf(out, ", %s %s", words ? words : "origin", link->origin);
}

void report_write_gap_steal(struct page *page, const struct noise_gap *gap)
{
	if (gap->steal_ns)
		page_paragraph(page, STYLE_DIM, "               ", "%s of this gap was steal time",
			       duration_label(gap->steal_ns).text);
}

static void write_gap(struct page *page, const struct result *result, const struct noise_gap *gap)
{
	struct duration_label length = duration_label(gap->duration_ns);
	struct page_label start = report_gap_time(result, gap);

	if (gap->chain_count == 1 && !cause_id_is_specific(&gap->chain->id)) {
		page_paragraph(page, STYLE_PLAIN, "  ", "%s at %s, all %s", length.text, start.text,
			       label_cause(&gap->chain->id).text);
		report_write_gap_steal(page, gap);
		return;
	}
	page_paragraph(page, STYLE_PLAIN, "  ", "%s at %s", length.text, start.text);
	FOR_EACH(link, gap->chain, gap->chain_count) {
		AUTO_BUF struct buf text = { 0 };
		char lead[40];

		STR_FORMAT(lead, "  %11s  ", duration_label(link->duration_ns).text);
		report_add_link(&text, link);
		page_paragraph_of(page, STYLE_PLAIN, lead, &text);
		report_write_link_stacks(page, &result->noise, gap, link);
	}
	report_write_gap_steal(page, gap);
}

void report_write_more_gaps(struct page *page, const struct noise_cpu *cpu, size_t shown)
{
	if (cpu->worst_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(cpu->worst_count - shown, noise_cpu_times_wakeups(cpu)
									    ? "late wake-up"
									    : "long gap")
				       .text);
}

static void write_worst_gaps(struct page *page, const struct result *result,
			     const struct noise_cpu *cpu)
{
	size_t shown = MIN(cpu->worst_count, page_limit(page, SHOWN_GAPS));

	if (!shown)
		return;
	page_blank(page);
	page_paragraph(page, STYLE_DIM, "  ", "Worst %ss, with their causes in order",
		       label_gap_noun(cpu));
	FOR_EACH(gap, cpu->worst, shown)
		write_gap(page, result, gap);
	report_write_more_gaps(page, cpu, shown);
}

void report_write_cpu_conditions(struct page *page, const struct noise_cpu *cpu)
{
	AUTO_BUF struct buf contention = { 0 };

	if (cpu->count)
		page_paragraph(page, STYLE_PLAIN, "  ",
			       "Percentiles: p50 %s, p99 %s, p99.9 %s, max %s",
			       duration_label(cpu->p50_ns).text, duration_label(cpu->p99_ns).text,
			       duration_label(cpu->p999_ns).text, duration_label(cpu->max_ns).text);
	if (noise_cpu_times_wakeups(cpu)) {
		struct noise_latency latency = noise_cpu_latency(cpu);

		report_write_wakeup_counts(page, &latency, "  ");
	}
	if (!noise_method_of(cpu->engine)->is_recognised)
		page_paragraph(page, STYLE_WARNING, "  ",
			       "Measured with the engine \"%s\", which this release does not know.",
			       cpu->engine);
	if (noise_cpu_is_passive(cpu) && !noise_cpu_absent(cpu, "busy_ns"))
		page_paragraph(
			page, STYLE_PLAIN, "  ",
			"Watched passively; the workload was runnable here for %s of the time",
			label_percent((double)cpu->passive.busy_ns / (double)cpu->runtime_ns).text);
	report_add_contention(&contention, &cpu->contention);
	page_paragraph_of(page, STYLE_PLAIN, "  ", &contention);
	if (cpu->caveat[0])
		page_paragraph(page, STYLE_WARNING, "  ", "Not measured throughout: %s.",
			       cpu->caveat);
	if (cpu->lost_gaps)
		page_paragraph(
			page, STYLE_WARNING, "  ",
			"%ju %ss came faster than quietcore could read them, and are left out with "
			"the time around them. Raise %s, or give quietcore a free CPU with -H.",
			(uintmax_t)cpu->lost_gaps, label_gap_noun(cpu),
			noise_cpu_times_wakeups(cpu) ? "the period" : "-T");
}

struct page_label report_label_typical(const struct noise_cpu *cpu)
{
	struct page_label label;

	if (noise_cpu_times_wakeups(cpu))
		STR_FORMAT(label.text, "%s late on average",
			   duration_label(cpu->noise_ns / MAX(cpu->count, 1)).text);
	else
		STR_FORMAT(label.text, "%.30s available", label_available(cpu).text);
	return label;
}

void report_write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu)
{
	struct noise_latency latency = noise_cpu_latency(cpu);

	page_heading(page, "CPU %d: %s, %ju %s%s", cpu->cpu, report_label_typical(cpu).text,
		     (uintmax_t)cpu->count, label_gap_noun(cpu), plural(cpu->count));
	report_write_cpu_conditions(page, cpu);
	if (cpu->count) {
		write_histogram(page, cpu);
		report_write_parts(page, &latency);
		write_causes(page, cpu);
	}
	write_interrupts(page, cpu);
	write_worst_gaps(page, result, cpu);
}
