/* The HTML page: the order of its sections, and its findings. */
#include "view/html.h"

#include "result/tail.h"
#include "view/findings.h"
#include "view/html_cpu.h"
#include "view/html_flame.h"
#include "view/html_style.h"
#include "view/html_text.h"
#include "view/html_threads.h"
#include "view/report.h"
#include "view/report_compare.h"

/* Each CPU's charts take about 25 kB. */
#define CHARTED_CPUS 64

static void add_head(struct buf *out, const struct result *result,
		     const struct html_palette *palette)
{
	buf_puts(out, HTML_STYLE_START);
	buf_puts(out, html_style);
	html_palette_add_style(out, palette);
	html_add_element(out, "</style>\n<title>quietcore on ", result->host.name,
			 "</title></head>\n");
}

static void add_basis(struct buf *out, const struct result_finding *finding)
{
	buf_puts(out, " <span class='tag'>");
	if (finding->total_ns)
		buf_printf(out, "%s ", duration_label(finding->total_ns).text);
	if (finding->basis != BASIS_SETTING)
		html_add_text(out, findings_basis_name(finding));
	else
		buf_puts(out, finding->total_ns ? "measured" : "setting");
	buf_puts(out, "</span>");
}

static void add_command(struct buf *out, const struct result_finding *finding)
{
	const struct findings_purpose *purpose = findings_purpose_of(finding);
	AUTO_BUF struct buf command = { 0 };

	FOR_EACH(word, finding->command, finding->command_count) {
		buf_puts(&command, command.length ? " " : "");
		text_add_shell_word(&command, word->text);
	}
	if (purpose)
		buf_printf(out, "<p class='purpose dim'>%s</p><pre class='%s'>", purpose->words,
			   purpose->name);
	else
		buf_puts(out, "<pre>");
	html_add_element(out, "", buf_str(&command), "</pre>");
	out->failed |= command.failed;
}

/* The list's numbers start at `first + 1`. */
static void add_finding_list(struct buf *out, const struct result_finding *findings, size_t first,
			     size_t end)
{
	buf_printf(out, "<ol start='%zu'>\n", first + 1);
	FOR_EACH(finding, findings + first, end - first) {
		html_add_element(out, "<li><p>", finding->evidence, "");
		add_basis(out, finding);
		html_add_element(out, "</p><p>", finding->remedy, "</p>");
		if (finding->command_count)
			add_command(out, finding);
		buf_puts(out, "</li>\n");
	}
	buf_puts(out, "</ol>\n");
}

static void add_findings(struct page *page, const struct result *result)
{
	size_t shown = MIN(result->finding_count, page_limit(page, REPORT_SHOWN_FINDINGS));

	if (!shown)
		return;
	page_heading(page, FINDINGS_HEADING);
	add_finding_list(&page->text, result->findings, 0, shown);
	if (result->finding_count == shown)
		return;
	buf_printf(&page->text, "<details><summary>%zu more finding%s</summary>",
		   result->finding_count - shown, plural(result->finding_count - shown));
	add_finding_list(&page->text, result->findings, shown, result->finding_count);
	buf_puts(&page->text, "</details>\n");
}

static void add_failed_checks(struct page *page, const struct result *result)
{
	struct buf *out = &page->text;

	if (!result->setting_count)
		return;
	buf_printf(out, "<details%s><summary>" FINDINGS_CHECKS_HEADING ": <span class='dim'>",
		   page->shows_all ? " open" : "");
	FOR_EACH(check, result->settings, result->setting_count)
		html_add_element(out, check == result->settings ? "" : ", ", check->id, "");
	buf_puts(out, "</span></summary>");
	add_finding_list(out, result->settings, 0, result->setting_count);
	buf_puts(out, "</details>\n");
}

static int add_cpus_by_noise(const struct html_charts *charts, struct error *err)
{
	const struct rank *rank = charts->rank;
	size_t open = page_limit(charts->page, REPORT_FEATURED_CPUS);
	size_t charted = page_limit(charts->page, CHARTED_CPUS);

	for (size_t place = 0; place < rank->count; place++) {
		const struct html_cpu section = {
			.cpu = rank->cpus[place],
			.is_open = rank_is_featured(rank, place, open),
			.has_charts = rank_is_featured(rank, place, charted),
		};
		int rc = html_cpu_add(charts, &section, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* The CPUs that the earlier run did not measure follow the others, noisiest first. */
static int add_cpus_by_change(const struct html_charts *charts, const struct compare *compare,
			      struct error *err)
{
	size_t open = page_limit(charts->page, REPORT_FEATURED_CPUS);
	size_t charted = page_limit(charts->page, CHARTED_CPUS);
	size_t place = 0;

	FOR_EACH(change, compare->cpus, compare->cpu_count) {
		const struct html_cpu section = { change->sides[COMPARE_AFTER], change,
						  place < open, place < charted };
		int rc = html_cpu_add(charts, &section, err);

		if (rc < 0)
			return rc;
		place++;
	}
	for (size_t i = 0; i < charts->rank->count; i++) {
		const struct html_cpu section = { charts->rank->cpus[i], NULL, place < open,
						  place < charted };

		if (!cpuset_has(&compare->runs[COMPARE_AFTER].only_here, section.cpu->cpu))
			continue;

		int rc = html_cpu_add(charts, &section, err);
		if (rc < 0)
			return rc;
		place++;
	}
	return 0;
}

static int add_cpus(const struct html_charts *charts, const struct compare *compare,
		    struct error *err)
{
	if (!charts->rank->count)
		return 0;
	if (charts->result->noise.cpu_count > 1) {
		page_heading(charts->page, "All CPUs over time");

		int rc = html_charts_add_overview(charts, err);
		if (rc < 0)
			return rc;
	}
	if (compare && compare->cpu_count) {
		page_heading(charts->page, "CPUs, largest change first");
		return add_cpus_by_change(charts, compare, err);
	}
	page_heading(charts->page, "CPUs, noisiest first");
	return add_cpus_by_noise(charts, err);
}

static int add_body(const struct html_charts *charts, const struct compare *compare,
		    struct error *err)
{
	struct page *page = charts->page;
	const struct result *result = charts->result;

	html_add_element(&page->text, "<body><header><h1>quietcore on ", result->host.name,
			 "</h1>\n");
	report_write_verdict(page, result, charts->rank);
	buf_puts(&page->text, "</header>\n");
	report_write_conditions(page, result);
	if (compare) {
		page_heading(page, "Before and after");
		report_compare_write_summary(page, compare);
		html_threads_add_changes(page, compare);
	}
	report_write_worst_stalls(page, result);
	add_findings(page, result);
	add_failed_checks(page, result);
	report_write_delayed_threads(page, &result->noise.loop);
	html_threads_add_stalls(page, &result->noise.workload);
	html_threads_add_wakeups(page, result);
	report_write_events(page, result);

	int rc = html_flame_add(charts, err);
	if (rc < 0)
		return rc;
	rc = add_cpus(charts, compare, err);
	if (rc < 0)
		return rc;
	html_threads_add_gaps(page, &result->noise);
	report_write_notes(page, result);
	buf_puts(&page->text, "</body></html>\n");
	return 0;
}

static int write_page(struct buf *out, const struct result *result, const struct compare *compare,
		      bool shows_all, struct error *err)
{
	AUTO_PAGE struct page page = { .is_html = true, .shows_all = shows_all };
	AUTO_HTML_PALETTE struct html_palette palette = { 0 };
	AUTO_RANK struct rank rank = { 0 };
	const struct html_charts charts = { &page, result, &rank, &palette };
	int rc = rank_cpus(&result->noise, &rank, err);

	if (rc < 0)
		return rc;
	rc = html_palette_make(&rank, &palette, err);
	if (rc < 0)
		return rc;
	add_head(&page.text, result, &palette);
	rc = add_body(&charts, compare, err);
	if (rc < 0)
		return rc;
	if (page.text.failed)
		return error_no_memory(err);
	*out = page.text;
	page.text = (struct buf){ 0 };
	return 0;
}

int html_write(struct buf *out, const struct result *result, const struct compare *compare,
	       bool shows_all, struct error *err)
{
	AUTO_TAIL struct tail tail = { 0 };
	int rc = tail_order(result, &tail, err);

	return rc < 0 ? rc : write_page(out, &tail.result, compare, shows_all, err);
}
