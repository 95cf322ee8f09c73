/* The text report: the order of its sections, and those that need no file of their own. */
#include "view/report.h"

#include "result/tail.h"
#include "view/findings.h"

#define LISTED_CPUS 8
#define CPU_NAME_WIDTH 12
#define LEADING_CAUSE_WIDTH 35

static void write_findings(struct page *page, const struct result *result)
{
	size_t shown = MIN(result->finding_count, page_limit(page, REPORT_SHOWN_FINDINGS));

	if (!shown)
		return;
	page_heading(page, FINDINGS_HEADING);
	findings_write(page, result->findings, shown);
	if (result->finding_count > shown) {
		page_blank(page);
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(result->finding_count - shown, "finding").text);
	}
}

static void write_check_ids(struct page *page, const char *lead, const struct buf *ids)
{
	if (ids->length)
		page_paragraph(page, STYLE_PLAIN, "  ", "%s: %s", lead, buf_str(ids));
	page->text.failed |= ids->failed;
}

static void write_failed_checks(struct page *page, const struct result *result)
{
	AUTO_BUF struct buf costly = { 0 }, others = { 0 }, list = { 0 };
	struct cpuset cpus = noise_result_cpus(&result->noise);

	if (!result->setting_count)
		return;
	cpuset_format(&cpus, &list);
	page_heading(page, FINDINGS_CHECKS_HEADING " (quietcore check -c %s explains each)",
		     buf_str(&list));
	page->text.failed |= list.failed;
	/* A check without a time may still cost some: not every run or check can measure it. */
	FOR_EACH(check, result->settings, result->setting_count)
		if (check->total_ns)
			buf_printf(&costly, "%s%s (%s)", costly.length ? ", " : "", check->id,
				   duration_label(check->total_ns).text);
		else
			buf_printf(&others, "%s%s", others.length ? ", " : "", check->id);
	write_check_ids(page, "Failed, with the noise that this allowed", &costly);
	write_check_ids(page, costly.length ? "Also failed" : "Failed", &others);
}

static void write_cpu_row(struct page *page, const char *name, const struct rank_sums *sums,
			  bool is_of_wakeups, const char *remark)
{
	AUTO_BUF struct buf cell = { 0 };
	const struct noise_cpu cpu = { .runtime_ns = sums->runtime_ns, .noise_ns = sums->total_ns };

	text_add_cell(&cell, remark, LEADING_CAUSE_WIDTH);
	page_row(page, STYLE_PLAIN, name, CPU_NAME_WIDTH, "%10s %9ju %9s  %s",
		 is_of_wakeups ? duration_label(sums->total_ns / MAX(sums->count, 1)).text
			       : label_available(&cpu).text,
		 (uintmax_t)sums->count, duration_label(sums->max_ns).text, buf_str(&cell));
	page->text.failed |= cell.failed;
}

/* The CPUs that have no section of their own: a row each for the noisiest, and one for the rest. */
static void write_other_cpus(struct page *page, const struct rank *rank, bool is_of_wakeups)
{
	struct rank_sums rest = { 0 };
	size_t listed = 0;
	char name[32];

	for (size_t place = 0; place < rank->count; place++) {
		const struct noise_cpu *cpu = rank->cpus[place];
		struct rank_sums sums = { 0 };

		if (rank_is_featured(rank, place, REPORT_FEATURED_CPUS) ||
		    noise_cpu_times_wakeups(cpu) != is_of_wakeups)
			continue;
		if (!listed) {
			page_blank(page);
			page_row(page, STYLE_BOLD, "Other CPUs", CPU_NAME_WIDTH, "%10s %9s %9s  %s",
				 is_of_wakeups ? "average" : "available",
				 is_of_wakeups ? "wake-ups" : "gaps", "max", "leading cause");
		}
		if (listed++ >= LISTED_CPUS) {
			rank_sums_add_cpu(&rest, cpu);
			continue;
		}

		struct rank_leader leader = rank_leader_of(cpu);
		rank_sums_add_cpu(&sums, cpu);
		STR_FORMAT(name, "  CPU %d", cpu->cpu);
		write_cpu_row(page, name, &sums, is_of_wakeups, label_leader(&leader).text);
	}
	if (rest.members) {
		STR_FORMAT(name, "  %zu more", rest.members);
		write_cpu_row(page, name, &rest, is_of_wakeups, "(--all shows every CPU in full)");
	} else if (listed) {
		page_paragraph(page, STYLE_DIM, "  ", "--all shows every CPU in full");
	}
}

static int write_sections(struct page *page, const struct result *result, struct error *err)
{
	size_t featured = page_limit(page, REPORT_FEATURED_CPUS);
	AUTO_RANK struct rank rank = { 0 };
	int rc = rank_cpus(&result->noise, &rank, err);

	if (rc < 0)
		return rc;
	report_write_verdict(page, result, &rank);
	page_blank(page);
	report_write_conditions(page, result);
	report_write_worst_stalls(page, result);
	write_findings(page, result);
	write_failed_checks(page, result);
	report_write_delayed_threads(page, &result->noise.loop);
	report_write_stalled_threads(page, &result->noise.workload);
	report_write_woken_threads(page, result);
	report_write_events(page, result);
	for (size_t place = 0; place < rank.count; place++)
		if (rank_is_featured(&rank, place, featured))
			report_write_cpu(page, result, rank.cpus[place]);
	if (rank.count > featured) {
		write_other_cpus(page, &rank, true);
		write_other_cpus(page, &rank, false);
	}
	report_write_threads(page, &result->noise);
	report_write_notes(page, result);
	return 0;
}

int report_write(struct page *page, const struct result *result, struct error *err)
{
	AUTO_TAIL struct tail tail = { 0 };
	int rc = tail_order(result, &tail, err);

	return rc < 0 ? rc : write_sections(page, &tail.result, err);
}
