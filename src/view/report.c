#include "view/report.h"

#include <ctype.h>
#include <string.h>

#include "result/process_tree.h"
#include "view/findings.h"

#define DETAILED_CPUS 4
#define LISTED_CPUS 8
#define SHOWN_FINDINGS 6
#define SHOWN_UNMEASURED 6
#define SHOWN_WAITERS 4

static struct page_label label_time(const struct result *result, uint64_t unix_ns, bool with_date)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S) + result->utc_offset_s;
	long minutes = labs(result->utc_offset_s / 60);
	bool spans_days = result->noise.duration_ns > 86400 * NS_PER_S;
	char text[64] = "";
	struct page_label label;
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

struct page_label report_time(const struct result *result, uint64_t at_ns, bool with_date)
{
	return label_time(result, result->noise.start_unix_ns + at_ns, with_date);
}

struct page_label report_gap_time(const struct result *result, const struct noise_gap *gap)
{
	return gap->unix_ns ? label_time(result, gap->unix_ns, false)
			    : report_time(result, gap->at_ns, false);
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

static struct page_label name_in_sentence(const struct noise_cpu *cpu, const struct cause_id *id)
{
	struct page_label label = label_cause(id);

	if (id->kind == CAUSE_UNEXPLAINED)
		STR_COPY(label.text, noise_cpu_is_passive(cpu)
					     ? "slow wake-ups (unexplained)"
					     : "firmware or a hypervisor (unexplained)");
	else if (id->kind == CAUSE_THROTTLE)
		STR_COPY(label.text, "throttling");
	else if (id->kind == CAUSE_OTHER && id->is_workload)
		STR_COPY(label.text, "many of the workload's own threads");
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
		buf_printf(text, ", led by %s", name_in_sentence(cpu, &top->id).text);
}

/* The largest cause, where a shell loop counts as one with all its children. */
static void add_leading_cause(struct buf *text, const struct noise_cpu *cpu)
{
	const struct cause *top = cpu->causes.causes;
	struct page_label name = name_in_sentence(cpu, &top->id);
	uint64_t total_ns = top->total_ns;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		struct process_tree tree = { 0 };

		if (cause->parent.ids.host_tid)
			process_tree_add(&tree, &cause->parent, cpu);
		if (tree.total_ns <= total_ns)
			continue;
		total_ns = tree.total_ns;
		STR_FORMAT(name.text, "%s (%d) and its children", cause->parent.name,
			   cause->parent.ids.tid);
	}
	buf_printf(text, ", %s to %s",
		   total_ns == cpu->noise_ns	  ? "all"
		   : total_ns > cpu->noise_ns / 2 ? "mostly"
						  : "above all",
		   name.text);
}

static void add_loss(struct buf *text, const struct ranking *ranking)
{
	const struct noise_cpu *cpu = ranking->cpus[0].cpu;
	uint64_t own_ns = 0;

	buf_printf(text, "CPU %d", cpu->cpu);
	if (ranking->count > 1)
		buf_printf(text, ", the noisiest of %zu,", ranking->count);
	buf_printf(text, " lost %s of its time", label_percent(noise_cpu_share(cpu)).text);
	if (cpu->causes.count)
		add_leading_cause(text, cpu);
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		own_ns += cause->id.is_workload ? cause->total_ns : 0;
	if (own_ns > cpu->noise_ns / 10)
		buf_printf(text, " (%s went to the workload's own threads, and %s to all else)",
			   label_percent((double)own_ns / (double)cpu->runtime_ns).text,
			   label_percent((double)(cpu->noise_ns - own_ns) / (double)cpu->runtime_ns)
				   .text);
	buf_puts(text, "; ");
	add_longest_gap(text, ranking->longest, ranking->longest != cpu);
	buf_puts(text, ".");
}

static struct page_label label_not_judged(const struct noise_result *noise)
{
	bool has_passive = false, has_unwatched = false;
	struct page_label label;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		has_passive |= noise_cpu_is_passive(cpu);
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		has_unwatched |= thread->is_unwatched;
	STR_FORMAT(label.text, "a thread's sleeps, page faults and system calls%s%s%s",
		   has_passive ? "; firmware and a hypervisor" : "",
		   has_unwatched ? "; the threads outside -c" : "",
		   has_passive && !noise->workload.pid ? "; all threads but each CPU's main user"
						       : "");
	return label;
}

static void write_verdict(struct page *page, const struct result *result,
			  const struct ranking *ranking)
{
	AUTO_BUF struct buf text = { 0 };
	struct duration_label limit = duration_label_exact(result->max_gap_ns);

	if (result->verdict == VERDICT_PASS)
		page_paragraph(page, STYLE_GOOD, "",
			       "PASS: no gap was longer than %s. Not judged: %s.", limit.text,
			       label_not_judged(&result->noise).text);
	else if (result->verdict == VERDICT_FAIL && ranking->count &&
		 ranking->longest->max_ns <= result->max_gap_ns)
		page_paragraph(page, STYLE_BAD, "",
			       "FAIL: a watched thread waited for %s, which is longer than %s.",
			       duration_label(result->noise.workload.longest_wait_ns).text,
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
	if (result->finding_count && (result->findings->basis == BASIS_CORRELATED ||
				      str_equal(result->findings->id, "page-faults")))
		buf_printf(&text, " %s", result->findings->evidence);
	page_paragraph(page, STYLE_BOLD, "", "%s", buf_str(&text));
	page->text.failed |= text.failed;
}

static struct page_label label_method(const struct noise_result *noise)
{
	struct page_label label;

	if (noise->workload.pid)
		STR_FORMAT(label.text, "by watching process %d%s", noise->workload.pid,
			   noise->workload.has_ended ? " to its end" : "");
	else if (noise->cpu_count == 1 && noise->workload.thread_count == 1)
		STR_FORMAT(label.text, "by watching the CPU's main user, thread \"%s\" (%d)",
			   noise->workload.threads->name,
			   noise->workload.threads->ids.tid
				   ?: noise->workload.threads->ids.host_tid);
	else if (noise_method_of(noise->engine)->is_passive)
		STR_COPY(label.text, "by watching each CPU's main user");
	else if (str_equal(noise->engine, "mixed"))
		STR_COPY(label.text, "with a loop on the free CPUs, and passively on the others");
	else
		STR_FORMAT(label.text, "with the %s", noise->engine);
	return label;
}

static void write_recording(struct page *page, const struct result *result)
{
	const struct result_recording *recording = &result->recording;
	struct duration_label above = duration_label_exact(recording->above_ns);
	uint64_t kept = recording->saved + recording->unwritten;
	uint64_t counted = recording->spikes - MIN(recording->spikes, kept);
	AUTO_BUF struct buf text = { 0 };

	if (recording->trigger_ns) {
		page_paragraph(page, STYLE_PLAIN, "", "Recorded for the gap of %s at %s.",
			       duration_label(recording->trigger_ns).text,
			       report_time(result, recording->trigger_at_ns, false).text);
		return;
	}
	if (!recording->above_ns)
		return;
	if (!recording->spikes) {
		page_paragraph(page, STYLE_PLAIN, "", "No gap was over %s, so none was recorded.",
			       above.text);
		return;
	}
	buf_printf(&text, "Gaps over %s: %ju, of which %ju have a file", above.text,
		   (uintmax_t)recording->spikes, (uintmax_t)recording->saved);
	if (recording->unwritten)
		buf_printf(&text, "%s %ju could not be written", counted ? "," : " and",
			   (uintmax_t)recording->unwritten);
	if (counted)
		buf_printf(&text, " and %ju shorter ones were only counted", (uintmax_t)counted);
	page_paragraph(page, STYLE_PLAIN, "", "%s.", buf_str(&text));
	page->text.failed |= text.failed;
}

static void write_kept_waiting(struct page *page, const struct noise_result *noise)
{
	FOR_EACH(waiter, noise->loop.delayed, MIN(noise->loop.delayed_count, SHOWN_WAITERS))
		page_paragraph(
			page, STYLE_WARNING, "",
			"The probe kept %s%s%sthread \"%s\" (%s %d) waiting on CPU %d for %s in "
			"all, and for up to %s at a time.",
			waiter->is_pinned ? "pinned " : "", waiter->is_realtime ? "real-time " : "",
			waiter->is_kernel ? "kernel " : "", waiter->name,
			waiter->ids.tid ? "tid" : "host tid",
			waiter->ids.tid ?: waiter->ids.host_tid, waiter->cpu,
			duration_label(waiter->total_ns).text, duration_label(waiter->max_ns).text);
	if (noise->loop.delayed_count > SHOWN_WAITERS)
		page_paragraph(page, STYLE_WARNING, "",
			       "--json names %zu more that it kept waiting.",
			       noise->loop.delayed_count - SHOWN_WAITERS);
}

static void write_setting(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;

	page_blank(page);
	page_paragraph(page, STYLE_DIM, "", "%s, Linux %s, %s", result->host.name,
		       result->host.kernel, report_time(result, 0, true).text);
	if (noise->duration_ns)
		page_paragraph(page, STYLE_DIM, "", "%s %s %s%s%s; a gap is %s or more",
			       noise->was_interrupted ? "Interrupted after" : "Measured for",
			       duration_label(noise->duration_ns).text, label_method(noise).text,
			       noise->loop.priority[0] ? " at priority " : "", noise->loop.priority,
			       duration_label_exact(noise->threshold_ns).text);
	write_recording(page, result);
	write_kept_waiting(page, noise);
	if (noise->abort_reason[0])
		page_paragraph(page, STYLE_WARNING, "", "Ended early: %s.", noise->abort_reason);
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

static void write_findings(struct page *page, const struct result *result)
{
	if (!result->finding_count)
		return;
	page_blank(page);
	page_paragraph(page, STYLE_BOLD, "", "What to do (quietcore changes nothing itself)");
	findings_write(page, result->findings, MIN(result->finding_count, SHOWN_FINDINGS));
	if (result->finding_count > SHOWN_FINDINGS) {
		page_blank(page);
		page_paragraph(page, STYLE_DIM, "  ", "--json has %zu more, for smaller causes.",
			       result->finding_count - SHOWN_FINDINGS);
	}
}

static void write_settings(struct page *page, const struct result *result)
{
	AUTO_BUF struct buf noisy = { 0 }, silent = { 0 }, cpus = { 0 };
	struct cpuset all = noise_result_cpus(&result->noise);

	if (!result->setting_count)
		return;
	FOR_EACH(setting, result->settings, result->setting_count)
		if (setting->total_ns)
			buf_printf(&noisy, "%s%s %s", noisy.length ? ", " : "", setting->id,
				   duration_label(setting->total_ns).text);
		else
			buf_printf(&silent, "%s%s", silent.length ? ", " : "", setting->id);
	cpuset_format(&all, &cpus);
	page_blank(page);
	page_paragraph(page, STYLE_BOLD, "",
		       "Settings against isolation (quietcore check -c %s explains each)",
		       buf_str(&cpus));
	if (noisy.length)
		page_paragraph(page, STYLE_PLAIN, "  ", "By the noise that each let through: %s.",
			       noisy.data);
	if (silent.length)
		page_paragraph(page, STYLE_DIM, "  ", "With no noise measured: %s.", silent.data);
}

void report_write_notes(struct page *page, const struct result *result)
{
	if (result->note_count || result->missing_count)
		page_blank(page);
	FOR_EACH(missing, result->missing, result->missing_count) {
		char line[sizeof(missing->key) + sizeof(missing->reason) + 8];

		STR_FORMAT(line, "No %s: %s", missing->key, missing->reason);
		/* One line each: a long reason loses its advice, which the result file keeps. */
		if (strlen(line) > PAGE_WIDTH && !page->is_unwrapped)
			*strchrnul(line, ';') = '\0';
		page_row(page, STYLE_DIM, line, page->is_unwrapped ? (int)sizeof(line) : PAGE_WIDTH,
			 "%s", "");
	}
	FOR_EACH(note, result->notes, result->note_count)
		page_paragraph(page, STYLE_PLAIN, "Note: ", "%s", note->text);
}

void report_write_summary(struct page *page, const struct result *result)
{
	struct ranking ranking = { 0 };

	page->text.failed |= !rank(&result->noise, &ranking);
	if (!page->text.failed)
		write_verdict(page, result, &ranking);
	write_setting(page, result);
	free(ranking.cpus);
}

void report_write(struct page *page, const struct result *result)
{
	struct ranking ranking = { 0 };

	report_write_summary(page, result);
	if (rank(&result->noise, &ranking)) {
		FOR_EACH(ranked, ranking.cpus, MIN(ranking.count, DETAILED_CPUS))
			report_write_cpu(page, result, ranked->cpu);
		if (ranking.count > DETAILED_CPUS)
			write_other_cpus(page, &ranking);
		write_unmeasured(page, &result->noise);
		report_write_threads(page, &result->noise);
		write_findings(page, result);
		write_settings(page, result);
		report_write_notes(page, result);
	} else {
		page->text.failed = true;
	}
	free(ranking.cpus);
}
