#include "view/report.h"

#include <ctype.h>
#include <string.h>

#define DETAILED_CPUS 4
#define LISTED_CPUS 8
#define SHOWN_FINDINGS 6
#define SHOWN_UNMEASURED 6

struct label report_time(const struct result *result, uint64_t at_ns, bool with_date)
{
	uint64_t unix_ns = result->noise.start_unix_ns + at_ns;
	time_t seconds = (time_t)(unix_ns / NS_PER_S) + result->utc_offset_s;
	long minutes = labs(result->utc_offset_s / 60);
	bool spans_days = result->noise.duration_ns > 86400 * NS_PER_S;
	char text[64] = "";
	struct label label;
	struct tm local;

	if (gmtime_r(&seconds, &local))
		strftime(text, sizeof(text), with_date || spans_days ? "%F %T" : "%T", &local);
	if (with_date)
		STR_FORMAT(label.text, "%s %c%02ld%02ld", text,
			   result->utc_offset_s < 0 ? '-' : '+', minutes / 60, minutes % 60);
	else
		STR_FORMAT(label.text, "%s.%06u", text, (unsigned)(unix_ns % NS_PER_S / NS_PER_US));
	return label;
}

struct ranked {
	const struct noise_cpu *cpu;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct noise_cpu *a = ((const struct ranked *)left)->cpu;
	const struct noise_cpu *b = ((const struct ranked *)right)->cpu;

	if (noise_cpu_share(a) != noise_cpu_share(b))
		return COMPARE(noise_cpu_share(b), noise_cpu_share(a));
	return COMPARE(a->cpu, b->cpu);
}

/* The measured CPUs, noisiest first. The one with the longest gap is among those in detail. */
struct ranking {
	struct ranked *cpus;
	size_t count;
	const struct noise_cpu *longest;
};

static bool rank(const struct noise_result *noise, struct ranking *out)
{
	size_t longest = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		struct ranked *slot =
			noise_cpu_measured(cpu) ? ARRAY_PUSH(out->cpus, out->count) : NULL;

		if (slot)
			slot->cpu = cpu;
		else if (noise_cpu_measured(cpu))
			return false;
	}
	if (!out->count)
		return true;
	ARRAY_SORT(out->cpus, out->count, compare_ranked);
	for (size_t i = 0; i < out->count; i++)
		if (out->cpus[i].cpu->max_ns > out->cpus[longest].cpu->max_ns)
			longest = i;
	out->longest = out->cpus[longest].cpu;
	for (; longest >= DETAILED_CPUS; longest--) {
		out->cpus[longest] = out->cpus[longest - 1];
		out->cpus[longest - 1].cpu = out->longest;
	}
	return true;
}

static struct label name_in_sentence(const struct cause_id *id)
{
	struct label label = label_cause(id);

	if (id->kind == CAUSE_UNEXPLAINED)
		STR_COPY(label.text, "firmware or a hypervisor (unexplained)");
	else if (id->kind == CAUSE_THROTTLE)
		STR_COPY(label.text, "throttling");
	else if (id->kind == CAUSE_UNKNOWN || id->kind == CAUSE_OTHER)
		STR_FORMAT(label.text, "%s causes", cause_kind_names[id->kind]);
	return label;
}

static void add_longest_gap(struct buf *text, const struct noise_cpu *cpu, bool name_cpu)
{
	const struct noise_link *top = cpu->worst_count ? noise_gap_leader(cpu->worst) : NULL;

	buf_printf(text, "the longest gap was %s", duration_label(cpu->max_ns).text);
	if (name_cpu)
		buf_printf(text, " on CPU %d", cpu->cpu);
	if (top && top->id.kind != CAUSE_UNKNOWN)
		buf_printf(text, ", led by %s", name_in_sentence(&top->id).text);
}

static void add_loss(struct buf *text, const struct ranking *ranking)
{
	const struct noise_cpu *cpu = ranking->cpus[0].cpu;
	const struct cause *top = cpu->causes.count ? cpu->causes.causes : NULL;

	buf_printf(text, "CPU %d", cpu->cpu);
	if (ranking->count > 1)
		buf_printf(text, ", the noisiest of %zu,", ranking->count);
	buf_printf(text, " lost %s of its time", label_percent(noise_cpu_share(cpu)).text);
	if (top)
		buf_printf(text, ", %s to %s",
			   top->total_ns == cpu->noise_ns      ? "all"
			   : top->total_ns > cpu->noise_ns / 2 ? "mostly"
							       : "above all",
			   name_in_sentence(&top->id).text);
	buf_puts(text, "; ");
	add_longest_gap(text, ranking->longest, ranking->longest != cpu);
	buf_puts(text, ".");
}

static void write_verdict(struct page *page, const struct result *result,
			  const struct ranking *ranking)
{
	AUTO_BUF struct buf text = { 0 };
	struct duration_label limit = duration_label_exact(result->max_gap_ns);

	if (result->verdict == VERDICT_PASS)
		page_paragraph(page, STYLE_GOOD, "", "PASS: no gap was longer than %s.",
			       limit.text);
	else if (result->verdict == VERDICT_FAIL)
		page_paragraph(page, STYLE_BAD, "", "FAIL: a gap was longer than %s.", limit.text);
	else if (result->verdict == VERDICT_INCONCLUSIVE)
		page_paragraph(page, STYLE_WARNING, "",
			       "INCONCLUSIVE: no gap over %s was seen, but %s.", limit.text,
			       result->verdict_reason);
	if (!ranking->count)
		buf_puts(&text, "Nothing was measured.");
	else if (!ranking->longest->count)
		buf_printf(&text, "Nothing took %s or more from %s.",
			   duration_label_exact(result->noise.threshold_ns).text,
			   ranking->count > 1 ? "any measured CPU" : "the measured CPU");
	else
		add_loss(&text, ranking);
	page_paragraph(page, STYLE_BOLD, "", "%s", buf_str(&text));
	page->text.failed |= text.failed;
}

static void write_setting(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;

	page_blank(page);
	page_paragraph(page, STYLE_DIM, "", "%s, Linux %s, %s", result->host.name,
		       result->host.kernel, report_time(result, 0, true).text);
	if (noise->duration_ns)
		page_paragraph(page, STYLE_DIM, "", "%s %s with the %s%s%s; a gap is %s or more",
			       noise->was_interrupted ? "Interrupted after" : "Measured for",
			       duration_label(noise->duration_ns).text, noise->engine,
			       noise->priority[0] ? " at priority " : "", noise->priority,
			       duration_label_exact(noise->threshold_ns).text);
	if (noise->spoilt[0])
		page_paragraph(page, STYLE_WARNING, "", "Ended early: %s.", noise->spoilt);
	if (noise->not_traced[0])
		page_paragraph(page, STYLE_WARNING, "", "Causes are unknown: %s.",
			       noise->not_traced);
}

static void write_other_cpus(struct page *page, const struct ranking *ranking)
{
	struct noise_cpu rest = { 0 };
	struct cpuset rest_cpus = { 0 };
	static const char row[] = "%10s %9ju %9s  %s";

	page_blank(page);
	page_row(page, STYLE_BOLD, "Other CPUs", 12, "%10s %9s %9s  %s", "available", "gaps", "max",
		 "leading cause");
	for (size_t i = DETAILED_CPUS; i < ranking->count; i++) {
		const struct noise_cpu *cpu = ranking->cpus[i].cpu;
		AUTO_BUF struct buf cause = { 0 };
		char name[16];

		if (i >= DETAILED_CPUS + LISTED_CPUS) {
			cpuset_add(&rest_cpus, cpu->cpu);
			rest.runtime_ns += cpu->runtime_ns;
			rest.noise_ns += cpu->noise_ns;
			rest.count += cpu->count;
			rest.max_ns = MAX(rest.max_ns, cpu->max_ns);
			continue;
		}
		if (cpu->causes.count)
			text_add_cell(&cause, label_cause(&cpu->causes.causes->id).text, 35);
		STR_FORMAT(name, "  CPU %d", cpu->cpu);
		page_row(page, STYLE_PLAIN, name, 12, row, label_available(cpu).text,
			 (uintmax_t)cpu->count, duration_label(cpu->max_ns).text, buf_str(&cause));
	}
	if (rest.runtime_ns) {
		char name[16];

		STR_FORMAT(name, "  %d more", cpuset_count(&rest_cpus));
		page_row(page, STYLE_PLAIN, name, 12, row, label_available(&rest).text,
			 (uintmax_t)rest.count, duration_label(rest.max_ns).text, "");
	}
}

static void write_unmeasured(struct page *page, const struct noise_result *noise)
{
	struct cpuset rest = { 0 }, partial = { 0 };
	int shown = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (noise_cpu_measured(cpu)) {
			if (cpu->caveat[0] || cpu->lost_gaps)
				cpuset_add(&partial, cpu->cpu);
		} else if (shown++ < SHOWN_UNMEASURED) {
			page_blank(page);
			page_paragraph(page, STYLE_WARNING, "", "CPU %d was not measured: %s.",
				       cpu->cpu, cpu->not_measured);
		} else {
			cpuset_add(&rest, cpu->cpu);
		}
	}
	if (!cpuset_is_empty(&rest)) {
		page_blank(page);
		page_paragraph(page, STYLE_WARNING, "",
			       "Also not measured: %s. --json has each reason.",
			       cpuset_label(&rest).text);
	}
	if (!cpuset_is_empty(&partial) && noise->cpu_count > DETAILED_CPUS) {
		page_blank(page);
		page_paragraph(page, STYLE_WARNING, "", "Measured for only a part of the run: %s.",
			       cpuset_label(&partial).text);
	}
}

/* How much of a word fits on a line once it is quoted. */
static size_t piece_length(const char *word)
{
	size_t length = 0;

	for (int width = 0; word[length] && width < PAGE_WIDTH - 16; length++)
		width += word[length] == '\'' ? 4 : 1;
	while (length > 1 && (word[length] & 0xc0) == 0x80)
		length--;
	return length;
}

/* Where a line must break, it does so with a backslash, so that it can still be pasted. */
static void write_command(struct page *page, const struct finding *finding)
{

	int column = 6;

	buf_repeat(&page->text, ' ', column);
	FOR_EACH(word, finding->command, finding->command_count) {
		AUTO_BUF struct buf printable = { 0 };

		text_add_printable(&printable, word->text);

		const char *rest = buf_str(&printable);
		for (bool starts_word = true; starts_word || *rest; starts_word = false) {
			AUTO_BUF struct buf piece = { 0 };
			AUTO_BUF struct buf quoted = { 0 };
			size_t length = piece_length(rest);
			buf_add(&piece, rest, length);
			rest += length;
			text_add_shell_word(&quoted, buf_str(&piece));
			if (!starts_word) {
				buf_puts(&page->text, "\\\n");
				column = 0;
			} else if (word > finding->command &&
				   column + quoted.length > PAGE_WIDTH - 3) {
				buf_puts(&page->text, " \\\n        ");
				column = 8;
			} else {
				buf_puts(&page->text, " ");
				column++;
			}
			buf_puts(&page->text, buf_str(&quoted));
			column += (int)quoted.length;
			page->text.failed |= printable.failed || piece.failed || quoted.failed;
		}
	}
	page_blank(page);
}

static void write_findings(struct page *page, const struct result *result)
{
	if (!result->finding_count)
		return;
	page_blank(page);
	page_paragraph(page, STYLE_BOLD, "", "What to do (quietcore changes nothing itself)");
	FOR_EACH(finding, result->findings, MIN(result->finding_count, SHOWN_FINDINGS)) {
		char lead[16];

		STR_FORMAT(lead, "  %d. ", (int)(finding - result->findings) + 1);
		if (finding > result->findings)
			page_blank(page);
		page_paragraph(page, STYLE_PLAIN, lead, "%s", finding->evidence);
		page_paragraph(page, STYLE_PLAIN, "     ", "%s", finding->remedy);
		if (finding->command_count)
			write_command(page, finding);
	}
	if (result->finding_count > SHOWN_FINDINGS) {
		page_blank(page);
		page_paragraph(page, STYLE_DIM, "  ", "--json has %zu more, for smaller causes.",
			       result->finding_count - SHOWN_FINDINGS);
	}
}

void report_write(struct page *page, const struct result *result)
{
	struct ranking ranking = { 0 };

	if (rank(&result->noise, &ranking)) {
		write_verdict(page, result, &ranking);
		write_setting(page, result);
		FOR_EACH(ranked, ranking.cpus, MIN(ranking.count, DETAILED_CPUS))
			report_write_cpu(page, result, ranked->cpu);
		if (ranking.count > DETAILED_CPUS)
			write_other_cpus(page, &ranking);
		write_unmeasured(page, &result->noise);
		write_findings(page, result);
		if (result->note_count)
			page_blank(page);
		FOR_EACH(note, result->notes, result->note_count)
			page_paragraph(page, STYLE_PLAIN, "Note: ", "%s", note->text);
	} else {
		page->text.failed = true;
	}
	free(ranking.cpus);
}
