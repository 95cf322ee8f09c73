/* One CPU's section of the report. */

#include <math.h>

#include "view/report.h"

#define SHOWN_CAUSES 8
#define SHOWN_GAPS 3
#define SHOWN_COUNTS 8
#define HISTOGRAM_ROWS 12
#define BAR_WIDTH 40
#define CAUSE_WIDTH 42
#define DETAIL_LEAD "      "

/* The edge after `edge` in 1, 2, 5, 10, ..., or in 1, 10, 100, ... */
static uint64_t next_edge(uint64_t edge, bool by_decades)
{
	uint64_t digit = edge;

	while (digit >= 10)
		digit /= 10;
	if (edge > UINT64_MAX / 10)
		return UINT64_MAX;
	return by_decades ? edge * 10 : digit == 2 ? edge / 2 * 5 : edge * 2;
}

static uint64_t first_edge(const struct noise_cpu *cpu, bool by_decades)
{
	uint64_t edge = 100;

	while (next_edge(edge, by_decades) <= cpu->histogram->from_ns)
		edge = next_edge(edge, by_decades);
	return edge;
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
	uint64_t most = 1;
	int rows = 0;

	if (!cpu->histogram_count)
		return;
	for (uint64_t edge = first_edge(cpu, false); edge <= cpu->max_ns; rows++)
		edge = next_edge(edge, false);

	bool by_decades = rows > HISTOGRAM_ROWS;
	uint64_t first = first_edge(cpu, by_decades);
	for (uint64_t edge = first; edge <= cpu->max_ns; edge = next_edge(edge, by_decades))
		most = MAX(most, gaps_between(cpu, edge, next_edge(edge, by_decades)));
	page_blank(page);
	page_row(page, STYLE_DIM, "  Gap length", 20, "%10s  (log scale)", "count");
	for (uint64_t edge = first; edge <= cpu->max_ns; edge = next_edge(edge, by_decades)) {
		uint64_t to_ns = next_edge(edge, by_decades),
			 count = gaps_between(cpu, edge, to_ns);
		AUTO_BUF struct buf bar = { 0 };
		char range[64];

		buf_repeat(&bar, '#',
			   lround(BAR_WIDTH * log1p((double)count) / log1p((double)most)));
		STR_FORMAT(range, "  %6s - %s", duration_label_exact(edge).text,
			   duration_label_exact(to_ns).text);
		page_row(page, STYLE_PLAIN, range, 20, "%10ju  %s", (uintmax_t)count,
			 buf_str(&bar));
	}
}

static void write_beside_unexplained(struct page *page, const struct noise_cpu *cpu,
				     const char *lead)
{
	const char *no_smis = noise_cpu_absent(cpu, "smi_count");
	const char *no_steal = noise_cpu_absent(cpu, "steal_ns");
	char smis[300], steal[300];

	if (no_smis)
		STR_FORMAT(smis, "SMIs not counted (%s)", no_smis);
	else
		STR_FORMAT(smis, "%ju SMI%s", (uintmax_t)cpu->smi_count, plural(cpu->smi_count));
	if (no_steal)
		STR_FORMAT(steal, "steal time not known (%s)", no_steal);
	else
		STR_FORMAT(steal, "steal time %s",
			   cpu->steal_ns ? duration_label(cpu->steal_ns).text : "under 10 ms");
	page_paragraph(page, STYLE_DIM, lead, "%s; %s", smis, steal);
}

static void write_cause_row(struct page *page, const struct noise_cpu *cpu, const char *name,
			    const struct cause *cause)
{
	char indented[sizeof(struct page_label) + 2];

	STR_FORMAT(indented, "  %s", name);
	page_row(page, STYLE_PLAIN, indented, CAUSE_WIDTH, " %9ju %9s %9s %6.1f%%",
		 (uintmax_t)cause->count, duration_label(cause->total_ns).text,
		 duration_label(cause->max_ns).text,
		 100 * (double)cause->total_ns / (double)MAX(cpu->noise_ns, 1));
}

static void write_group(struct page *page, const struct cause *cause)
{
	const struct cause_parent *parent = &cause->parent;
	AUTO_BUF struct buf text = { 0 };

	if (cause->threads)
		buf_printf(&text,
			   cause->has_ended ? "%ju short-lived threads" : "a pool of %ju threads",
			   (uintmax_t)cause->threads);
	if (cause->threads && !cause->has_ended && cause->id.task.pid)
		buf_printf(&text, " in process %d", cause->id.task.pid);
	if (parent->ids.tid)
		buf_printf(&text, "%sstarted by %s (%d)", text.length ? ", " : "", parent->name,
			   parent->ids.tid);
	if (text.length)
		page_paragraph(page, STYLE_DIM, DETAIL_LEAD, "%s", text.data);
}

static void write_causes(struct page *page, const struct noise_cpu *cpu)
{
	struct cause rest = { 0 };
	bool has_unseen = false;
	size_t rest_count = 0;

	page_blank(page);
	page_row(page, STYLE_DIM, "  Cause", CAUSE_WIDTH, " %9s %9s %9s %7s", "count", "total",
		 "max", "share");
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		enum cause_kind kind = cause->id.kind;
		bool is_unseen = kind == CAUSE_UNEXPLAINED || kind == CAUSE_UNKNOWN;

		if (cause - cpu->causes.causes >= SHOWN_CAUSES && !is_unseen) {
			rest_count++;
			rest.count += cause->count;
			rest.total_ns += cause->total_ns;
			rest.max_ns = MAX(rest.max_ns, cause->max_ns);
			continue;
		}
		write_cause_row(page, cpu, label_cause(&cause->id).text, cause);
		write_group(page, cause);
		if (cause->summary)
			page_paragraph(page, STYLE_DIM, DETAIL_LEAD, "%s", cause->summary);
		if (kind == CAUSE_UNKNOWN && cpu->lost_events)
			page_paragraph(page, STYLE_DIM, DETAIL_LEAD, "%ju trace events were lost",
				       (uintmax_t)cpu->lost_events);
		else if (is_unseen && !has_unseen)
			write_beside_unexplained(page, cpu, DETAIL_LEAD);
		has_unseen |= is_unseen && !(kind == CAUSE_UNKNOWN && cpu->lost_events);
	}
	if (rest_count) {
		char name[32];

		STR_FORMAT(name, "%zu more", rest_count);
		write_cause_row(page, cpu, name, &rest);
	}
	if (!has_unseen && (cpu->smi_count || cpu->steal_ns))
		write_beside_unexplained(page, cpu, "  ");
}

static void write_interrupts(struct page *page, const struct noise_cpu *cpu)
{
	const char *missing = noise_cpu_absent(cpu, "interrupts");

	if (!cpu->interrupt_count && !missing)
		return;
	page_blank(page);
	if (missing) {
		page_paragraph(page, STYLE_DIM, "  ", "No interrupt counts: %s.", missing);
		return;
	}
	page_row(page, STYLE_DIM, "  Interrupts, from /proc", CAUSE_WIDTH, " %9s", "count");
	FOR_EACH(row, cpu->interrupts, MIN(cpu->interrupt_count, SHOWN_COUNTS)) {
		char name[128];

		STR_FORMAT(name, "  %s %s", row->is_soft ? "softirq" : row->label, row->name);
		page_row(page, STYLE_PLAIN, name, CAUSE_WIDTH, " %9ju", (uintmax_t)row->count);
	}
}

static void write_link(struct page *page, const struct noise_link *link)
{
	char lead[40];

	STR_FORMAT(lead, "  %11s  ", duration_label(link->duration_ns).text);
	page_paragraph(page, STYLE_PLAIN, lead, "%s%s%s%s%s", label_cause(&link->id).text,
		       link->function[0] ? " in " : "", link->function,
		       !link->origin[0]		       ? ""
		       : link->id.kind == CAUSE_THREAD ? ", woken by "
						       : ", sent by ",
		       link->origin);
}

static void write_worst(struct page *page, const struct result *result, const struct noise_cpu *cpu)
{
	page_blank(page);
	page_paragraph(page, STYLE_DIM, "  ", "Worst gaps, with their causes in order");
	FOR_EACH(gap, cpu->worst, MIN(cpu->worst_count, SHOWN_GAPS)) {
		bool is_simple = gap->chain_count == 1 && gap->chain->id.kind >= CAUSE_THROTTLE;

		page_paragraph(page, STYLE_PLAIN, "  ", "%s at %s%s%s",
			       duration_label(gap->duration_ns).text,
			       report_gap_time(result, gap).text, is_simple ? ", all " : "",
			       is_simple ? label_cause(&gap->chain->id).text : "");
		FOR_EACH(link, gap->chain, is_simple ? 0 : gap->chain_count)
			write_link(page, link);
	}
}

void report_write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu)
{
	AUTO_BUF struct buf around = { 0 };

	page_blank(page);
	page_paragraph(page, STYLE_BOLD, "", "CPU %d: %s available, %ju gap%s", cpu->cpu,
		       label_available(cpu).text, (uintmax_t)cpu->count, plural(cpu->count));
	if (cpu->count)
		page_paragraph(page, STYLE_PLAIN, "  ", "p50 %s   p99 %s   p99.9 %s   max %s",
			       duration_label(cpu->p50_ns).text, duration_label(cpu->p99_ns).text,
			       duration_label(cpu->p999_ns).text, duration_label(cpu->max_ns).text);
	if (noise_cpu_is_passive(cpu) && !noise_cpu_absent(cpu, "busy_ns"))
		page_paragraph(
			page, STYLE_PLAIN, "  ",
			"Watched passively; the workload wanted it for %s of the time",
			label_percent((double)cpu->passive.busy_ns / (double)cpu->runtime_ns).text);
	report_add_contention(&around, &cpu->contention);
	if (around.length)
		page_paragraph(page, STYLE_PLAIN, "  ", "%s", around.data);
	if (cpu->caveat[0])
		page_paragraph(page, STYLE_WARNING, "  ", "Not measured throughout: %s.",
			       cpu->caveat);
	if (cpu->lost_gaps)
		page_paragraph(
			page, STYLE_WARNING, "  ",
			"%ju gaps came faster than they were read, and are left out with the "
			"time around them. Raise -T, or give quietcore a free CPU.",
			(uintmax_t)cpu->lost_gaps);
	if (cpu->count) {
		write_histogram(page, cpu);
		write_causes(page, cpu);
	}
	write_interrupts(page, cpu);
	if (cpu->worst_count)
		write_worst(page, result, cpu);
}
