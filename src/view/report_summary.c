/* The report's opening and closing paragraphs, for the text and for the HTML page. */
#include <string.h>

#include "view/report.h"

#define SHOWN_UNMEASURED_CPUS 3
#define SHOWN_DELAYED_THREADS 4
#define SHOWN_UNRECOGNISED_WORDS 8

static struct page_label name_in_sentence(const struct noise_cpu *cpu, const struct cause_id *id)
{
	struct page_label label = label_cause(id);

	if (id->kind == CAUSE_UNEXPLAINED && noise_cpu_is_passive(cpu))
		STR_COPY(label.text, "slow wake-ups (unexplained)");
	else if (id->kind == CAUSE_UNEXPLAINED && noise_method_of(cpu->engine)->is_recognised)
		STR_COPY(label.text, "firmware or a hypervisor (unexplained)");
	else if (id->kind == CAUSE_THROTTLE)
		STR_COPY(label.text, "throttling");
	else if (id->kind == CAUSE_OTHER && id->is_workload)
		STR_COPY(label.text, "many of the workload's own threads");
	else if (!cause_id_is_specific(id))
		STR_FORMAT(label.text, "%s causes", cause_id_kind_name(id));
	return label;
}

static void add_leading_cause(struct buf *text, const struct noise_cpu *cpu)
{
	struct rank_leader leader = rank_leader_of(cpu);

	if (!leader.total_ns)
		return;
	if (leader.total_ns == cpu->noise_ns)
		buf_puts(text, ", all to ");
	else if (leader.total_ns > cpu->noise_ns / 2)
		buf_puts(text, ", mostly to ");
	else
		buf_puts(text, ", the largest part to ");
	if (leader.parent)
		buf_puts(text, label_leader(&leader).text);
	else
		buf_puts(text, name_in_sentence(cpu, &leader.cause->id).text);
	if (leader.cause && owner_is_known(&leader.cause->owner) && !leader.cause->id.is_quietcore)
		buf_printf(text, " in %s", owner_label(&leader.cause->owner).text);
}

static void add_workload_part(struct buf *text, const struct noise_cpu *cpu)
{
	uint64_t workload_ns = rank_workload_ns(cpu);
	double runtime_ns = (double)cpu->runtime_ns;

	if (workload_ns > cpu->noise_ns / 10)
		buf_printf(text, " (%s went to the workload's own threads, and %s to all else)",
			   label_percent((double)workload_ns / runtime_ns).text,
			   label_percent((double)(cpu->noise_ns - workload_ns) / runtime_ns).text);
}

static void add_longest_gap(struct buf *text, const struct rank *rank)
{
	const struct noise_cpu *cpu = rank->cpus[rank->longest];
	const struct noise_link *leader = cpu->worst_count ? noise_gap_leader(cpu->worst) : NULL;

	buf_printf(text, " The longest gap was %s", duration_label(cpu->max_ns).text);
	if (rank->longest > 0)
		buf_printf(text, " on CPU %d", cpu->cpu);
	if (leader && leader->id.kind != CAUSE_UNKNOWN) {
		bool is_most = leader->duration_ns > cpu->worst->duration_ns / 2;

		buf_puts(text, is_most ? ", mainly due to " : ", with the largest part due to ");
		buf_puts(text, name_in_sentence(cpu, &leader->id).text);
	}
	buf_puts(text, ".");
}

static void add_loss(struct buf *text, const struct rank *rank)
{
	const struct noise_cpu *cpu = rank->cpus[0];

	buf_printf(text, "CPU %d", cpu->cpu);
	if (rank->count > 1)
		buf_printf(text, ", the noisiest of %zu,", rank->count);
	buf_printf(text, " lost %s of its time", label_percent(noise_cpu_share(cpu)).text);
	add_leading_cause(text, cpu);
	add_workload_part(text, cpu);
	buf_puts(text, ".");
	add_longest_gap(text, rank);
}

/* Such a slowdown makes no gap, so the CPUs' numbers alone would look fine. */
static bool is_slowdown(const struct result_finding *finding)
{
	return finding->basis == BASIS_CORRELATED || str_equal(finding->id, "page-faults");
}

static void write_headline(struct page *page, const struct result *result, const struct rank *rank)
{
	AUTO_BUF struct buf text = { 0 };

	if (!rank->count)
		buf_puts(&text, "Nothing was measured.");
	else if (!rank->cpus[rank->longest]->count)
		buf_printf(&text, "Nothing took %s or more from %s.",
			   duration_label_exact(result->noise.threshold_ns).text,
			   rank->count > 1 ? "any measured CPU" : "the measured CPU");
	else
		add_loss(&text, rank);
	if (result->finding_count && is_slowdown(result->findings))
		buf_printf(&text, " %s", result->findings->evidence);
	page_paragraph_of(page, STYLE_BOLD, "", &text);
}

static void write_pass(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;
	bool has_passive = false, has_unwatched = false;
	AUTO_BUF struct buf text = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		has_passive |= noise_cpu_is_passive(cpu);
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		has_unwatched |= thread->is_unwatched;
	buf_printf(
		&text,
		"PASS: no gap was longer than %s. Not judged: a thread's sleeps, page faults and "
		"system calls",
		duration_label_exact(result->max_gap_ns).text);
	if (has_passive)
		buf_puts(&text, "; firmware and a hypervisor");
	if (has_unwatched)
		buf_puts(&text, "; the threads outside -c");
	if (noise->workload.cgroup[0])
		buf_puts(&text, "; a thread that was moved into the cgroup for only a moment");
	if (has_passive && !noise_workload_is_named(&noise->workload))
		buf_puts(&text, "; all threads but the busiest on each CPU");
	buf_puts(&text, ".");
	page_paragraph_of(page, STYLE_GOOD, "", &text);
}

static void write_failure(struct page *page, const struct result *result, const struct rank *rank)
{
	struct duration_label limit = duration_label_exact(result->max_gap_ns);
	uint64_t wait_ns = result->noise.workload.longest_wait_ns;

	if (rank->count && rank->cpus[rank->longest]->max_ns > result->max_gap_ns)
		page_paragraph(page, STYLE_BAD, "", "FAIL: a gap was longer than %s.", limit.text);
	else if (wait_ns > result->max_gap_ns)
		page_paragraph(page, STYLE_BAD, "",
			       "FAIL: a watched thread waited for %s, which is longer than %s.",
			       duration_label(wait_ns).text, limit.text);
	else
		page_paragraph(page, STYLE_BAD, "", "FAIL: %s.",
			       result->verdict_reason[0]
				       ? result->verdict_reason
				       : "the run broke a limit that this release does not know");
}

/* A later release may judge a run by another limit than the longest gap. */
static void write_verdict_of_unknown_limit(struct page *page, const struct result *result)
{
	page_paragraph(
		page, result->verdict == VERDICT_FAIL ? STYLE_BAD : STYLE_WARNING, "",
		"The verdict is \"%s\", against a limit that this release does not know%s%s.",
		verdict_names[result->verdict], result->verdict_reason[0] ? ". Its reason: " : "",
		result->verdict_reason);
}

static void write_verdict(struct page *page, const struct result *result, const struct rank *rank)
{
	bool is_known = result->verdict != VERDICT_NONE && result->verdict != VERDICT_UNRECOGNISED;

	if (is_known && !result->max_gap_ns) {
		write_verdict_of_unknown_limit(page, result);
		return;
	}
	switch (result->verdict) {
	case VERDICT_NONE:
		break;
	case VERDICT_PASS:
		write_pass(page, result);
		break;
	case VERDICT_FAIL:
		write_failure(page, result, rank);
		break;
	case VERDICT_INCONCLUSIVE:
		page_paragraph(
			page, STYLE_WARNING, "", "INCONCLUSIVE: no gap over %s was seen, but %s.",
			duration_label_exact(result->max_gap_ns).text, result->verdict_reason);
		break;
	case VERDICT_UNRECOGNISED:
		page_paragraph(page, STYLE_WARNING, "",
			       "The verdict is \"%s\", which this release does not know%s%s.",
			       result->unrecognised_verdict,
			       result->verdict_reason[0] ? ". Its reason: " : "",
			       result->verdict_reason);
		break;
	}
}

void report_write_verdict(struct page *page, const struct result *result, const struct rank *rank)
{
	write_verdict(page, result, rank);
	write_headline(page, result, rank);
}

static bool has_unrecognised_engine(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu) && !noise_method_of(cpu->engine)->is_recognised)
			return true;
	return false;
}

static void add_method(struct buf *text, const struct noise_result *noise)
{
	const struct noise_method *method = noise_method_of(noise->engine);
	const struct noise_workload *workload = &noise->workload;
	bool is_mixed = str_equal(noise->engine, NOISE_MIXED_ENGINES);
	const char *ending = workload->has_ended ? " to its end" : "";

	if (is_mixed && has_unrecognised_engine(noise))
		buf_puts(text, "with several engines");
	else if (is_mixed)
		buf_puts(text, "with a busy loop on the free CPUs, and passively on the others");
	else if (!method->is_recognised)
		buf_printf(text, "with the engine \"%s\"", noise->engine);
	else if (workload->pid)
		buf_printf(text, "by watching process %d%s", workload->pid, ending);
	else if (workload->cgroup[0] && owner_is_known(&workload->owner))
		buf_printf(text, "by watching %s (cgroup %s)%s", owner_label(&workload->owner).text,
			   workload->cgroup, ending);
	else if (workload->cgroup[0])
		buf_printf(text, "by watching cgroup %s%s", workload->cgroup, ending);
	else if (noise->cpu_count == 1 && workload->thread_count == 1)
		buf_printf(text, "by watching the CPU's busiest thread, \"%s\" (%d)",
			   workload->threads->name, shown_tid(&workload->threads->ids));
	else if (method->is_passive)
		buf_puts(text, "by watching each CPU's busiest thread");
	else
		buf_printf(text, "with the %s", noise->engine);
}

static void write_method(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;
	AUTO_BUF struct buf text = { 0 };

	page_paragraph(page, STYLE_DIM, "", "%s, Linux %s, %s", result->host.name,
		       result->host.kernel, report_time(result, 0, true).text);
	if (!noise->duration_ns)
		return;
	buf_printf(&text, "%s %s ", noise->was_interrupted ? "Interrupted after" : "Measured for",
		   duration_label(noise->duration_ns).text);
	add_method(&text, noise);
	buf_printf(&text, "%s%s; a gap is %s or more",
		   noise->loop.priority[0] ? " at priority " : "", noise->loop.priority,
		   duration_label_exact(noise->threshold_ns).text);
	page_paragraph_of(page, STYLE_DIM, "", &text);
}

static void write_recording(struct page *page, const struct result *result)
{
	const struct result_recording *recording = &result->recording;
	struct duration_label above = duration_label_exact(recording->above_ns);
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
	buf_printf(&text, "%ju %s over %s. The recorder saved %ju file%s",
		   (uintmax_t)recording->spikes, recording->spikes == 1 ? "gap was" : "gaps were",
		   above.text, (uintmax_t)recording->saved, plural(recording->saved));
	if (recording->spikes > recording->saved + recording->unwritten)
		buf_puts(&text, " (it keeps only the longest gaps)");
	if (recording->unwritten)
		buf_printf(&text, "; %ju could not be written", (uintmax_t)recording->unwritten);
	buf_puts(&text, ".");
	page_paragraph_of(page, STYLE_PLAIN, "", &text);
}

void report_write_delayed_threads(struct page *page, const struct noise_loop *loop)
{
	size_t shown = MIN(loop->delayed_count, page_limit(page, SHOWN_DELAYED_THREADS));

	if (!shown)
		return;
	page_heading(page, "Threads that this measurement delayed");
	FOR_EACH(thread, loop->delayed, shown)
		page_paragraph(
			page, STYLE_WARNING, "  ",
			"The probe kept %s%s%sthread \"%s\" (%s %d) waiting on CPU %d for %s in "
			"all, and for up to %s at a time.",
			thread->is_pinned ? "pinned " : "", thread->is_realtime ? "real-time " : "",
			thread->is_kernel ? "kernel " : "", thread->name,
			thread->ids.tid ? "tid" : "host tid", shown_tid(&thread->ids), thread->cpu,
			duration_label(thread->total_ns).text, duration_label(thread->max_ns).text);
	if (loop->delayed_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(loop->delayed_count - shown, "thread").text);
}

static void write_unmeasured_cpus(struct page *page, const struct noise_result *noise)
{
	struct cpuset unlisted = { 0 }, partial = { 0 };
	size_t listed = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (noise_cpu_measured(cpu)) {
			if (noise_cpu_is_partial(cpu))
				cpuset_add(&partial, cpu->cpu);
		} else if (listed++ < page_limit(page, SHOWN_UNMEASURED_CPUS)) {
			page_paragraph(page, STYLE_WARNING, "", "CPU %d was not measured: %s.",
				       cpu->cpu, cpu->not_measured);
		} else {
			cpuset_add(&unlisted, cpu->cpu);
		}
	}
	if (!cpuset_is_empty(&unlisted))
		page_paragraph(page, STYLE_WARNING, "", "Also not measured: %s (--all says why).",
			       cpuset_label(&unlisted).text);
	if (!cpuset_is_empty(&partial))
		page_paragraph(page, STYLE_WARNING, "", "Measured for only a part of the run: %s.",
			       cpuset_label(&partial).text);
}

void report_write_conditions(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;

	write_method(page, result);
	if (page->shows_all && noise->stacks_skipped)
		page_paragraph(page, STYLE_DIM, "", "Stacks skipped to bound their cost: %ju",
			       (uintmax_t)noise->stacks_skipped);
	write_recording(page, result);
	if (noise->abort_reason[0])
		page_paragraph(page, STYLE_WARNING, "", "Ended early: %s.", noise->abort_reason);
	if (noise->not_traced[0])
		page_paragraph(page, STYLE_WARNING, "", "Causes are unknown: %s.",
			       noise->not_traced);
	write_unmeasured_cpus(page, noise);
}

/* Names as many sources as fit into one line of text, and counts the others. */
static void write_missing_in_one_line(struct page *page, const struct result *result)
{
	static const char ending[] = " (--all says why)", counted[] = ", 99 more";
	AUTO_BUF struct buf line = { 0 };
	size_t left = result->missing_count;

	buf_puts(&line, "Not measured:");
	FOR_EACH(missing, result->missing, result->missing_count) {
		const char *separator = missing == result->missing ? " " : ", ";
		size_t length = line.length + strlen(separator) + strlen(missing->key) +
				(left > 1 ? strlen(counted) : 0) + strlen(ending);
		size_t whole_length = line.length + strlen(ending);

		FOR_EACH(later, missing, left)
			whole_length += strlen(", ") + strlen(later->key);
		if (!page->is_html && MIN(length, whole_length) > PAGE_WIDTH) {
			buf_printf(&line, "%s%zu more", separator, left);
			break;
		}
		buf_printf(&line, "%s%s", separator, missing->key);
		left--;
	}
	buf_puts(&line, ending);
	page_paragraph_of(page, STYLE_DIM, "", &line);
}

static void write_missing(struct page *page, const struct result *result)
{
	if (!result->missing_count)
		return;
	if (!page->shows_all) {
		write_missing_in_one_line(page, result);
		return;
	}
	page_paragraph(page, STYLE_DIM, "", "Not measured:");
	FOR_EACH(missing, result->missing, result->missing_count)
		page_paragraph(page, STYLE_DIM, "  ", "%s: %s", missing->key, missing->reason);
}

static void write_unrecognised_words(struct page *page, const struct result *result)
{
	const char *shown[SHOWN_UNRECOGNISED_WORDS];
	AUTO_BUF struct buf text = { 0 };
	size_t count = 0;

	if (!result->unrecognised.count)
		return;
	buf_printf(&text,
		   "quietcore %s wrote this result, with words that this release does not know:",
		   result->version);
	FOR_EACH(word, result->unrecognised.words, result->unrecognised.count) {
		bool is_repeat = false;

		for (size_t i = 0; i < count; i++)
			is_repeat |= str_equal(shown[i], *word);
		if (is_repeat)
			continue;
		if (count == ARRAY_SIZE(shown)) {
			buf_puts(&text, " and others");
			break;
		}
		buf_printf(&text, "%s \"%s\"", count ? "," : "", *word);
		shown[count++] = *word;
	}
	buf_puts(&text, ". Upgrade quietcore to see all that it holds.");
	page_paragraph_of(page, STYLE_PLAIN, "Note: ", &text);
}

void report_write_notes(struct page *page, const struct result *result)
{
	if (!result->missing_count && !result->note_count && !result->unrecognised.count)
		return;
	if (page->is_html)
		page_heading(page, "Limits of this run");
	page_blank(page);
	write_missing(page, result);
	FOR_EACH(note, result->notes, result->note_count)
		page_paragraph(page, STYLE_PLAIN, "Note: ", "%s", note->text);
	write_unrecognised_words(page, result);
}
