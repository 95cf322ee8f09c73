/* The report's paragraphs on the run's conditions and limits, for the text and for the HTML page.
 */
#include <string.h>

#include "view/report.h"

#define SHOWN_UNMEASURED_CPUS 3
#define SHOWN_DELAYED_THREADS 4
#define SHOWN_UNRECOGNISED_WORDS 8

static bool has_unrecognised_engine(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu) && !noise_method_of(cpu->engine)->is_recognised)
			return true;
	return false;
}

/* A CPU with a sleeping probe, or NULL. */
static const struct noise_cpu *find_sleeping_probe(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_times_wakeups(cpu))
			return cpu;
	return NULL;
}

static void add_sleeping_method(struct buf *text, const struct noise_result *noise,
				const struct noise_cpu *cpu)
{
	buf_printf(text, "with %s at priority %s",
		   str_equal(cpu->engine, "timerlat") ? "the timerlat tracer" : "a sleeping probe",
		   noise->loop.priority);
	if (!noise->not_traced[0])
		buf_puts(text, "; tracing adds a few microseconds to each wake-up");
	if (noise->loop.preemption[0])
		buf_printf(text, "; the preemption model is \"%s\"", noise->loop.preemption);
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
			   workload->threads->name, task_shown_tid(&workload->threads->ids));
	else if (method->is_passive)
		buf_puts(text, "by watching each CPU's busiest thread");
	else
		buf_printf(text, "with the %s", noise->engine);
}

static void write_method(struct page *page, const struct result *result)
{
	const struct noise_result *noise = &result->noise;
	const struct noise_cpu *sleeping = find_sleeping_probe(noise);
	AUTO_BUF struct buf text = { 0 };

	page_paragraph(page, STYLE_DIM, "", "%s, Linux %s, %s", result->host.name,
		       result->host.kernel, report_time(result, 0, true).text);
	if (!noise->duration_ns)
		return;
	buf_printf(&text, "%s %s ", noise->was_interrupted ? "Interrupted after" : "Measured for",
		   duration_label(noise->duration_ns).text);
	if (sleeping) {
		add_sleeping_method(&text, noise, sleeping);
		page_paragraph_of(page, STYLE_DIM, "", &text);
		return;
	}
	add_method(&text, noise);
	if (noise->workload.picked[0])
		buf_printf(&text, " (only the threads %s)", noise->workload.picked);
	buf_printf(&text, "%s%s; a gap is %s or more",
		   noise->loop.priority[0] ? " at priority " : "", noise->loop.priority,
		   duration_label_exact(noise->threshold_ns).text);
	page_paragraph_of(page, STYLE_DIM, "", &text);
}

static void write_recording(struct page *page, const struct result *result)
{
	const struct result_recording *recording = &result->recording;
	struct duration_label above = duration_label_exact(recording->above_ns);
	const char *gap = find_sleeping_probe(&result->noise) ? "wake-up" : "gap";
	const char *noun = recording->takes_stalls ? "stall" : gap;
	AUTO_BUF struct buf text = { 0 };

	/* The headline has a stall's length and time. */
	if (recording->is_of_stall)
		return;
	if (recording->trigger_ns) {
		page_paragraph(page, STYLE_PLAIN, "", "Recorded for the %s of %s at %s.", gap,
			       duration_label(recording->trigger_ns).text,
			       report_time(result, recording->trigger_at_ns, false).text);
		return;
	}
	if (!recording->above_ns)
		return;
	if (!recording->spikes) {
		page_paragraph(page, STYLE_PLAIN, "", "No %s was over %s, so none was recorded.",
			       noun, above.text);
		return;
	}
	buf_printf(&text, "%ju %s%s over %s. The recorder saved %ju file%s",
		   (uintmax_t)recording->spikes, noun, recording->spikes == 1 ? " was" : "s were",
		   above.text, (uintmax_t)recording->saved, plural(recording->saved));
	if (recording->spikes > recording->saved + recording->unwritten)
		buf_printf(&text, " (it keeps only the longest %ss)", noun);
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
			thread->ids.tid ? "tid" : "host tid", task_shown_tid(&thread->ids),
			thread->cpu, duration_label(thread->total_ns).text,
			duration_label(thread->max_ns).text);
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
