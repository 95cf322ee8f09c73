#include "view/html.h"

#include <math.h>
#include <string.h>

#include "view/html_charts.h"
#include "view/report.h"
#include "view/report_compare.h"

#define OPEN_CPUS 4
#define DETAILED_CPUS 64
#define SHOWN_ROWS 16
#define SHOWN_GAPS 5

static const char head[] =
	"<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
	"<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
	"'unsafe-inline'\">\n"
	"<meta name='viewport' content='width=device-width,initial-scale=1'>\n<style>\n"
	":root{color-scheme:light "
	"dark;--paper:#fff;--ink:#1b1f24;--dim:#59636e;--line:#d8dee4;--box:#f4f6f8;--now:#1f6fd0}"
	"\n"
	"@media(prefers-color-scheme:dark){:root{--paper:#12161b;--ink:#e4e9ee;--dim:#9aa5b1;--"
	"line:#323a44;--box:#1c222a;--now:#5aa2f5}}\n"
	"body{background:var(--paper);color:var(--ink);font:15px/1.45 "
	"system-ui,sans-serif;max-width:1080px;margin:auto;padding:1em "
	"1.5em;overflow-wrap:anywhere}\n"
	"h1{font-size:1.3em}h2{font-size:1.15em;margin-top:1.6em}p{margin:.3em 0}li{margin:.7em "
	"0}\n"
	"summary{font-weight:600;cursor:pointer}details{border-top:1px solid "
	"var(--line);padding:.6em 0}\n"
	".dim,th,figcaption{color:var(--dim);font-weight:400}.tag{border:1px solid "
	"var(--line);border-radius:1em;white-space:nowrap;padding:0 "
	".6em;font-size:.85em;color:var(--dim)}\n"
	".pass{color:#1a8f45}.fail{color:#dd3b3b}.inconclusive{color:#b57c00}\n"
	"pre{background:var(--box);padding:.4em .7em;margin:.3em 0;white-space:pre-wrap}\n"
	".charts{display:flex;flex-wrap:wrap;gap:0 2em}figure{flex:1 1 420px;margin:.6em 0}\n"
	"svg{width:100%}text{fill:var(--dim);font-size:11px}.grid{stroke:var(--line)}\n"
	".now{fill:var(--now);background:var(--now)}.before{fill:#8b949e;background:#8b949e}."
	"unseen{fill:var(--line)}\n"
	"table{border-collapse:collapse;width:100%;margin:.6em 0}td,th{padding:.15em "
	".6em;text-align:right;white-space:nowrap;vertical-align:top}\n"
	"td:first-child,th:first-child,.wide{text-align:left;white-space:normal}.wide{width:28%}tr+"
	"tr{border-top:1px solid var(--line)}\n"
	".bar{display:flex;height:.7em;margin:.35em "
	"0;gap:1px}i{display:inline-block;min-width:1px}.key{width:.7em;height:.7em;margin-right:."
	"35em}\n"
	".thread{background:#e0803a}.irq{background:#3f8fe0}.ipi{background:#a070dd}.softirq{"
	"background:#2fa98c}.nmi{background:#d5508e}\n"
	".throttle{background:#c9ad2c}.unexplained,.unknown,.other{background:#8b949e}\n</style>\n";

static void add_element(struct buf *out, const char *open, const char *text, const char *close)
{
	buf_puts(out, open);
	html_add_text(out, text);
	buf_puts(out, close);
}

/* Each line of the page is a paragraph, and the first few may be headings. */
static void add_page(struct buf *out, struct page *page, int headings, const char *class)
{
	for (char *rest = page->text.data, *line; (line = strsep(&rest, "\n"));)
		if (*line && headings-- > 0) {
			buf_printf(out, "<h1 class='%s'>", headings ? class : "");
			add_element(out, "", line, "</h1>\n");
		} else if (*line) {
			add_element(out, "<p class='dim'>", line, "</p>\n");
		}
	out->failed |= page->text.failed;
	buf_clear(&page->text);
}

static void add_findings(struct buf *out, const char *title, const struct result_finding *findings,
			 size_t count)
{
	if (!count)
		return;
	buf_printf(out, "<h2>%s</h2><ol>\n", title);
	FOR_EACH(finding, findings, count) {
		AUTO_BUF struct buf command = { 0 };

		add_element(out, "<li><p>", finding->evidence, " <span class='tag'>");
		if (finding->total_ns)
			buf_printf(out, "%s measured", duration_label(finding->total_ns).text);
		else
			buf_puts(out, finding->basis == BASIS_SETTING
					      ? "no noise measured"
					      : basis_names[finding->basis]);
		add_element(out, "</span></p><p>", finding->remedy, "</p>");
		FOR_EACH(word, finding->command, finding->command_count) {
			buf_puts(&command, command.length ? " " : "");
			text_add_shell_word(&command, word->text);
		}
		if (command.length)
			add_element(out, "<pre>", command.data, "</pre>");
		buf_puts(out, "</li>\n");
		out->failed |= command.failed;
	}
	buf_puts(out, "</ol>\n");
}

static void add_name(struct buf *out, const struct cause_id *id)
{
	buf_printf(out, "<i class='key %s'></i>", cause_kind_names[id->kind]);
	html_add_text(out, label_cause(id).text);
}

static void add_piece(struct buf *out, const char *class, double part, double whole)
{
	if (part > 0)
		buf_printf(out, "<i class='%s' style='width:%.2f%%'></i>", class,
			   100 * part / MAX(whole, part));
}

static void add_causes(struct buf *out, const struct noise_cpu *cpu)
{
	buf_puts(out, "<table><tr><th>Cause<th>count<th>total<th>max<th class='wide'>share\n");
	FOR_EACH(cause, cpu->causes.causes, MIN(cpu->causes.count, SHOWN_ROWS)) {
		buf_puts(out, "<tr><td>");
		add_name(out, &cause->id);
		if (cause->summary)
			add_element(out, " <span class='dim'>", cause->summary, "</span>");
		buf_printf(out, "<td>%ju<td>%s<td>%s<td class='wide'><div class='bar'>",
			   (uintmax_t)cause->count, duration_label(cause->total_ns).text,
			   duration_label(cause->max_ns).text);
		add_piece(out, cause_kind_names[cause->id.kind], (double)cause->total_ns,
			  (double)cpu->noise_ns);
		buf_puts(out, "</div>\n");
	}
	if (cpu->causes.count > SHOWN_ROWS)
		buf_printf(out, "<tr><td class='dim'>%zu smaller ones",
			   cpu->causes.count - SHOWN_ROWS);
	buf_puts(out, "</table>\n");
}

static void add_worst(struct buf *out, const struct result *result, const struct noise_cpu *cpu)
{
	buf_puts(out, "<table><tr><th>Worst gaps, with their causes in order<th>at<th>length<th "
		      "class='wide'>\n");
	FOR_EACH(gap, cpu->worst, MIN(cpu->worst_count, SHOWN_GAPS)) {
		buf_puts(out, "<tr><td>");
		FOR_EACH(link, gap->chain, gap->chain_count) {
			add_name(out, &link->id);
			if (link->function[0])
				add_element(out, " in ", link->function, "");
			if (link->origin[0])
				add_element(out,
					    link->id.kind == CAUSE_THREAD ? ", woken by "
									  : ", sent by ",
					    link->origin, "");
			buf_printf(out, " <span class='dim'>%s</span><br>",
				   duration_label(link->duration_ns).text);
		}
		buf_printf(out, "<td>%s<td>%s<td class='wide'><div class='bar'>",
			   report_gap_time(result, gap).text,
			   duration_label(gap->duration_ns).text);
		FOR_EACH(link, gap->chain, gap->chain_count)
			add_piece(out, cause_kind_names[link->id.kind], (double)link->duration_ns,
				  (double)cpu->max_ns);
		buf_puts(out, "</div>\n");
	}
	buf_puts(out, "</table>\n");
}

static void add_changes(struct buf *out, const struct noise_cpu *before,
			const struct noise_cpu *after)
{
	size_t count;
	AUTO_FREE struct compare_change *changes = compare_causes(before, after, &count);
	double most = 0;

	out->failed |= !changes;
	FOR_EACH(change, changes, count)
		most = MAX(most, MAX(change->ns_per_s[BEFORE], change->ns_per_s[AFTER]));
	buf_puts(out, "<table><tr><th>Noise a second by cause<th>before<th>after<th>change<th "
		      "class='wide'>\n");
	FOR_EACH(change, changes, MIN(count, SHOWN_ROWS)) {
		buf_puts(out, "<tr><td>");
		add_name(out, &change->id);
		FOR_EACH(ns, change->ns_per_s, SIDES)
			buf_printf(out, "<td>%s",
				   *ns > 0 ? duration_label(MAX(llround(*ns), 1)).text : "none");
		buf_printf(out, "<td>%s<td class='wide'>",
			   label_change(change->ns_per_s[BEFORE], change->ns_per_s[AFTER]).text);
		for (int side = BEFORE; side < SIDES; side++) {
			buf_puts(out, "<div class='bar' style='margin:1px 0'>");
			add_piece(out, side == BEFORE ? "before" : "now", change->ns_per_s[side],
				  most);
			buf_puts(out, "</div>");
		}
	}
	buf_puts(out, "</table>\n");
}

static void add_cpu(struct buf *out, const struct result *result, const struct noise_cpu *cpu,
		    const struct result *before, size_t rank)
{
	const struct noise_cpu *twin = before ? noise_result_cpu(&before->noise, cpu->cpu) : NULL;
	AUTO_BUF struct buf around = { 0 };

	twin = twin && noise_cpu_measured(twin) ? twin : NULL;
	buf_printf(out, "<details%s><summary>CPU %d: %s available, %ju gap%s",
		   rank < OPEN_CPUS ? " open" : "", cpu->cpu, label_available(cpu).text,
		   (uintmax_t)cpu->count, plural(cpu->count));
	if (cpu->count)
		buf_printf(out, ", p99 %s, max %s", duration_label(cpu->p99_ns).text,
			   duration_label(cpu->max_ns).text);
	add_element(out, " <span class='tag'>", cpu->engine, "</span></summary>\n");
	report_add_contention(&around, &cpu->contention);
	add_element(out, "<p>", buf_str(&around), "</p>");
	if (cpu->caveat[0] || cpu->lost_gaps)
		add_element(out, "<p class='inconclusive'>Not measured throughout: ",
			    cpu->caveat[0] ? cpu->caveat : "gaps came faster than they were read",
			    ".</p>");
	if (rank < DETAILED_CPUS) {
		buf_puts(out, "<div class='charts'>");
		chart_timeline(out, cpu);
		chart_histogram(out, cpu, twin);
		buf_puts(out, "</div>");
	}
	if (twin && !before->noise.not_traced[0] && !result->noise.not_traced[0])
		add_changes(out, twin, cpu);
	if (cpu->count) {
		add_causes(out, cpu);
		add_worst(out, result, cpu);
	}
	buf_puts(out, "</details>\n");
}

static int compare_noise(const void *left, const void *right)
{
	const struct noise_cpu *a = left, *b = right;

	return COMPARE(b->noise_ns, a->noise_ns) ?: COMPARE(a->cpu, b->cpu);
}

static void add_cpus(struct buf *out, const struct result *result, const struct result *before)
{
	const struct noise_result *noise = &result->noise;
	AUTO_FREE struct noise_cpu *ranked = calloc(noise->cpu_count, sizeof(*ranked));

	out->failed |= !ranked;
	if (!ranked)
		return;
	memcpy(ranked, noise->cpus, noise->cpu_count * sizeof(*ranked));
	ARRAY_SORT(ranked, noise->cpu_count, compare_noise);
	buf_puts(out, "<h2>CPUs, noisiest first</h2>\n");
	if (noise->cpu_count > 1)
		chart_overview(out, noise);
	FOR_EACH(cpu, ranked, noise->cpu_count)
		if (noise_cpu_measured(cpu)) {
			add_cpu(out, result, cpu, before, cpu - ranked);
		} else {
			buf_printf(out,
				   "<p class='inconclusive'>CPU %d was not measured: ", cpu->cpu);
			add_element(out, "", cpu->not_measured, ".</p>\n");
		}
}

static void add_threads(struct buf *out, const struct noise_result *noise)
{
	if (!noise->workload.thread_count)
		return;
	buf_puts(out, "<h2>Watched "
		      "threads</"
		      "h2><table><tr><th>Thread<th>ran<th>lost<th>longest<th>wake-ups<th>slowest<"
		      "th>migrations<th>page faults<th>in faults\n");
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count) {
		add_element(out, "<tr><td>", thread->name, "");
		buf_printf(out, " (%d)<td>%s<td>%s<td>%s<td>%ju<td>%s<td>%ju<td>%ju<td>%s\n",
			   thread->ids.tid ?: thread->ids.host_tid,
			   duration_label(thread->run_ns).text,
			   duration_label(thread->noise_ns).text,
			   thread->count ? duration_label(thread->max_ns).text : "-",
			   (uintmax_t)thread->wakeups,
			   thread->wakeups ? duration_label(thread->wakeup_max_ns).text : "-",
			   (uintmax_t)thread->migrations,
			   (uintmax_t)(thread->minor_faults + thread->major_faults),
			   duration_label(thread->fault_ns).text);
	}
	buf_puts(out, "</table>\n");
}

void html_write(struct buf *out, const struct result *result, const struct result *before)
{
	AUTO_PAGE struct page page = { .is_unwrapped = true };

	buf_puts(out, head);
	add_element(out, "<title>quietcore on ", result->host.name, "</title></head><body>\n");
	report_write_summary(&page, result);
	add_page(out, &page, result->verdict ? 2 : 1, verdict_names[result->verdict]);
	if (before) {
		buf_puts(out, "<h2>Before against after</h2>\n");
		compare_write_summary(&page, before, result);
		add_page(out, &page, 0, "");
	}
	add_cpus(out, result, before);
	add_threads(out, &result->noise);
	add_findings(out, "What to do", result->findings, result->finding_count);
	add_findings(out, "Settings against isolation", result->settings, result->setting_count);
	report_write_notes(&page, result);
	buf_puts(out, page.text.length ? "<h2>Limits of this run</h2>\n" : "");
	add_page(out, &page, 0, "");
	buf_puts(out, "</body></html>\n");
}
