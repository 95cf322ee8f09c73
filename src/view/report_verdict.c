/* The report's first lines, for the text and for the HTML page: the verdict and the headline. */
#include "result/verdict.h"
#include "view/report.h"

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
	/* Unless the user has named a workload, the question was about the CPUs. */
	bool is_about_threads = noise_workload_is_named(&result->noise.workload) ||
				result->max_stall_ns || result->recording.is_of_stall;
	AUTO_BUF struct buf text = { 0 };

	if (report_write_cpu_wakeup_headline(page, result, rank))
		return;
	if (result->max_latency_ns && report_write_thread_wakeup_headline(page, result) &&
	    !result->max_gap_ns && !result->max_stall_ns)
		return;

	bool has_stall = is_about_threads && report_write_stall_headline(page, result);
	/* A stall's file may hold no gap, although another thread of its chain was preempted. */
	if (has_stall && result->recording.is_of_stall)
		return;
	if (!rank->count)
		buf_puts(&text, "Nothing was measured.");
	else if (!rank->cpus[rank->longest]->count)
		buf_printf(&text, "Nothing took %s or more from %s.",
			   duration_label_exact(result->noise.threshold_ns).text,
			   rank->count > 1 ? "any measured CPU" : "the measured CPU");
	else
		add_loss(&text, rank);
	if (result->finding_count && is_slowdown(result->findings) &&
	    (!has_stall || result->findings->basis == BASIS_CORRELATED))
		buf_printf(&text, " %s", result->findings->evidence);
	page_paragraph_of(page, has_stall ? STYLE_PLAIN : STYLE_BOLD, "", &text);
}

static uint64_t longest_stall_ns(const struct result *result)
{
	const struct noise_thread *thread = noise_workload_most_stalled(&result->noise.workload);

	return thread ? thread->stalls.max_ns : 0;
}

/* "no gap was longer than 1 ms, and no stall than 2 ms", where `verb` is "was longer than". */
static void add_limits(struct buf *text, const struct result *result, const char *verb)
{
	const struct {
		const char *noun;
		uint64_t ns;
	} limits[] = { { "gap", result->max_gap_ns },
		       { "stall", result->max_stall_ns },
		       { "wake-up", result->max_latency_ns } };
	const char *separator = "";

	FOR_EACH(limit, limits, ARRAY_SIZE(limits))
		if (limit->ns) {
			buf_printf(text, "%sno %s %s %s", separator, limit->noun, verb,
				   duration_label_exact(limit->ns).text);
			separator = " and ";
		}
}

/* The longest of the waits that may have been for work, or 0. `*waiter` gets its thread. */
static uint64_t longest_unjudged_ns(const struct result *result, const struct noise_thread **waiter)
{
	const struct noise_workload *workload = &result->noise.workload;
	uint64_t longest_ns = 0;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		FOR_EACH(group, thread->stalls.groups, thread->stalls.group_count)
			if (group->is_unjudged && group->max_ns > longest_ns) {
				longest_ns = group->max_ns;
				*waiter = thread;
			}
	return longest_ns;
}

static void add_unjudged_stalls(struct buf *text, const struct result *result)
{
	const struct noise_workload *workload = &result->noise.workload;
	const struct noise_thread *waiter;

	buf_puts(text, "waits for work, and the calls that make them; locks that are built on "
		       "condition variables or semaphores, as Python's are");
	if (longest_unjudged_ns(result, &waiter) > result->max_stall_ns)
		buf_puts(text, "; longer futex waits that may have been for work");
	if (!workload->sight.calls[0])
		buf_puts(text, "; time on the CPU in system calls");
	else if (!str_equal(workload->sight.calls, NOISE_CALLS_EXACT))
		buf_puts(text, "; system calls that two ticks did not meet (see --syscalls)");
	if (workload->sight.lacks_first_sleeps)
		buf_puts(text, "; sleeps that began before the run");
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
	buf_puts(&text, "PASS: ");
	add_limits(&text, result, "was longer than");
	buf_puts(&text, ". Not judged: ");
	if (result->max_stall_ns)
		add_unjudged_stalls(&text, result);
	else if (result->max_gap_ns)
		buf_puts(&text, "a thread's sleeps, page faults and system calls");
	else
		buf_puts(&text, "wake-ups that no timer caused, and all that follows a wake-up");
	if (result->max_latency_ns && has_passive)
		buf_puts(&text, "; a deadline that had passed before the thread slept");
	if (has_passive && (result->max_gap_ns || result->max_stall_ns))
		buf_puts(&text, "; firmware and a hypervisor");
	if (has_unwatched)
		buf_puts(&text, "; the threads outside -c");
	if (noise->workload.picked[0])
		buf_puts(&text, "; the threads that --thread did not pick");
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
	uint64_t max_gap_ns = result->max_gap_ns ?: UINT64_MAX;

	if (result->max_stall_ns && longest_stall_ns(result) > result->max_stall_ns)
		page_paragraph(page, STYLE_BAD, "", "FAIL: a stall was longer than %s.",
			       duration_label_exact(result->max_stall_ns).text);
	else if (result->max_latency_ns &&
		 verdict_longest_wakeup_ns(&result->noise) > result->max_latency_ns)
		page_paragraph(page, STYLE_BAD, "", "FAIL: a wake-up was more than %s late.",
			       duration_label_exact(result->max_latency_ns).text);
	else if (rank->count && rank->cpus[rank->longest]->max_ns > max_gap_ns)
		page_paragraph(page, STYLE_BAD, "", "FAIL: a gap was longer than %s.", limit.text);
	else if (wait_ns > max_gap_ns)
		page_paragraph(page, STYLE_BAD, "",
			       "FAIL: a watched thread waited for %s, which is longer than %s.",
			       duration_label(wait_ns).text, limit.text);
	else
		page_paragraph(page, STYLE_BAD, "", "FAIL: %s.",
			       result->verdict_reason[0]
				       ? result->verdict_reason
				       : "the run broke a limit that this release does not know");
}

/* A later release may judge a run by a limit of another kind. */
static void write_verdict_of_unknown_limit(struct page *page, const struct result *result)
{
	page_paragraph(
		page, result->verdict == VERDICT_FAIL ? STYLE_BAD : STYLE_WARNING, "",
		"The verdict is \"%s\", against a limit that this release does not know%s%s.",
		verdict_names[result->verdict], result->verdict_reason[0] ? ". Its reason: " : "",
		result->verdict_reason);
}

static void write_doubt(struct page *page, const struct result *result)
{
	AUTO_BUF struct buf text = { 0 };

	buf_puts(&text, "INCONCLUSIVE: ");
	add_limits(&text, result, "over");
	buf_printf(&text, " was seen, but %s.", result->verdict_reason);
	page_paragraph_of(page, STYLE_WARNING, "", &text);
}

static void warn_of_longer_stall(struct page *page, const struct result *result)
{
	if (result->max_gap_ns && !result->max_stall_ns && result->verdict != VERDICT_FAIL &&
	    longest_stall_ns(result) > result->max_gap_ns)
		page_paragraph(page, STYLE_WARNING, "",
			       "But a thread stalled for %s. --max-gap judges only what takes a "
			       "thread's CPU; --max-stall judges its stalls too.",
			       duration_label(longest_stall_ns(result)).text);
}

static void warn_of_unjudged_wait(struct page *page, const struct result *result)
{
	const struct noise_thread *waiter = NULL;
	uint64_t wait_ns = longest_unjudged_ns(result, &waiter);

	if (waiter && result->max_stall_ns && result->verdict != VERDICT_FAIL &&
	    wait_ns > result->max_stall_ns)
		page_paragraph(
			page, STYLE_WARNING, "",
			"But thread %s (%d) waited for %s on a futex. If that was a lock, such "
			"as that of malloc or stdio, it was a stall.",
			waiter->name, task_shown_tid(&waiter->ids), duration_label(wait_ns).text);
}

static void warn_of_unprobed_cpus(struct page *page, const struct noise_result *noise)
{
	struct cpuset occupied = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise->loop.period_ns && noise_cpu_is_passive(cpu))
			cpuset_add(&occupied, cpu->cpu);
	if (!cpuset_is_empty(&occupied))
		page_paragraph(
			page, STYLE_WARNING, "",
			"No probe slept on %s, where it could have delayed a real-time thread. "
			"Watch that thread with -p, or run the probe anyway with --force.",
			cpuset_label(&occupied).text);
}

static void warn_of_missed_periods(struct page *page, const struct result *result)
{
	const struct noise_workload *workload = &result->noise.workload;
	const struct noise_thread *worst = workload->threads;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		worst = thread->latency.missed > worst->latency.missed ? thread : worst;
	if (result->max_latency_ns && result->verdict == VERDICT_PASS && workload->thread_count &&
	    worst->latency.missed)
		page_paragraph(
			page, STYLE_WARNING, "",
			"But thread %s (%d) missed %ju period%s. If it was busy or stalled then, "
			"--max-stall may show why.",
			worst->name, task_shown_tid(&worst->ids), (uintmax_t)worst->latency.missed,
			plural(worst->latency.missed));
}

static void write_verdict(struct page *page, const struct result *result, const struct rank *rank)
{
	bool is_known = result->verdict != VERDICT_NONE && result->verdict != VERDICT_UNRECOGNISED;

	if (is_known && !result->max_gap_ns && !result->max_stall_ns && !result->max_latency_ns) {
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
		write_doubt(page, result);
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
	warn_of_longer_stall(page, result);
	warn_of_unjudged_wait(page, result);
	warn_of_missed_periods(page, result);
	warn_of_unprobed_cpus(page, &result->noise);
	write_headline(page, result, rank);
}
