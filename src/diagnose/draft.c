/* Collects the sentences, actions and hint that a rule writes, and makes a finding of them. */

#include "diagnose/draft.h"

#include <assert.h>
#include <string.h>

#define ADD_SENTENCE(buf, format)                        \
	do {                                             \
		va_list args;                            \
		va_start(args, format);                  \
		buf_puts(buf, (buf)->length ? " " : ""); \
		buf_vprintf(buf, format, args);          \
		va_end(args);                            \
	} while (0)

struct draft draft_start(struct diagnose_context *context, const struct candidate *candidate)
{
	struct draft draft = { .context = context, .host = context->host, .candidate = candidate };

	draft_update_cpus(&draft);
	return draft;
}

void draft_update_cpus(struct draft *draft)
{
	const struct cpuset *cpus = &draft->candidate->cpus;

	draft->where = cpuset_label(cpus);
	draft->housekeeping = isolation_plan_housekeeping(&draft->context->plan, draft->host, cpus);
}

/* Moves the draft's text into its finding, and renders the command. */
static int complete_finding(struct draft *draft)
{
	struct result_finding *finding = &draft->finding;
	struct buf cpus = { 0 };

	assert(draft->id);
	assert(!finding->is_hint || !finding->action_count);
	cpuset_format(&draft->candidate->cpus, &cpus);
	STR_COPY(finding->id, draft->id);
	finding->total_ns = draft->candidate->total_ns;
	/* A preemption is a gap and a stall at once, so the two are not added. */
	finding->over_limit_ns =
		MAX(draft->candidate->over_limit_ns, draft->candidate->stall_over_limit_ns);
	finding->basis = draft->candidate->basis;
	finding->cpus = buf_take(&cpus);
	finding->evidence = buf_take(&draft->evidence);
	finding->remedy = buf_take(&draft->remedy);
	if (!finding->cpus || !finding->evidence || !finding->remedy)
		return -ENOMEM;
	if (draft->error)
		return draft->error;
	return action_render(finding, &draft->style);
}

int draft_finish(struct draft *draft, struct result_finding **findings, size_t *count)
{
	int rc = complete_finding(draft);

	if (rc < 0 || !*draft->finding.evidence) {
		finding_free(&draft->finding);
		return rc;
	}

	struct result_finding *slot = ARRAY_PUSH(*findings, *count);
	if (!slot) {
		finding_free(&draft->finding);
		return -ENOMEM;
	}
	*slot = draft->finding;
	return 0;
}

void draft_check(struct draft *draft, int rc)
{
	if (rc == -ENOMEM)
		draft->error = rc;
}

const char *draft_text(struct draft *draft, const struct buf *text)
{
	if (text->failed)
		draft->error = -ENOMEM;
	return buf_str(text);
}

void draft_summary(struct draft *draft, const char *unit, const char *subject, ...)
{
	const struct candidate *candidate = draft->candidate;

	ADD_SENTENCE(&draft->evidence, subject);
	buf_printf(&draft->evidence, " took %s of %s in %ju %s%s",
		   duration_label(candidate->total_ns).text, draft->where.text,
		   (uintmax_t)candidate->count, unit, candidate->count == 1 ? "" : "s");
	if (candidate->max_ns && candidate->count > 1)
		buf_printf(&draft->evidence, ", the longest %s",
			   duration_label(candidate->max_ns).text);
	buf_puts(&draft->evidence, ".");
	/* A cause's period holds for the finding only if the finding is about all of that cause. */
	if (candidate->cause && candidate->cause->period_ns &&
	    candidate->cause->total_ns == candidate->total_ns)
		draft_evidence(draft, "This noise came every %s.",
			       duration_label(candidate->cause->period_ns).text);
}

void draft_evidence(struct draft *draft, const char *format, ...)
{
	ADD_SENTENCE(&draft->evidence, format);
}

void draft_remedy(struct draft *draft, const char *format, ...)
{
	ADD_SENTENCE(&draft->remedy, format);
}

void draft_no_other_cpu(struct draft *draft, const char *work)
{
	struct cpuset others =
		cpuset_minus(&draft->context->plan.workload, &draft->candidate->cpus);

	if (cpuset_is_empty(&others))
		draft_remedy(draft, "There is no other CPU for %s.", work);
	else
		draft_remedy(draft, "There is no other CPU for %s, because the workload needs %s.",
			     work, cpuset_label(&others).text);
}

/* Every action passes through here, so no dangerous knob is advised without its warning. */
static void add_action(struct draft *draft, const struct knob *knob, const char *target,
		       const char *old_value, const char *new_value)
{
	struct result_finding *finding = &draft->finding;
	bool has_warned = finding->action_count &&
			  str_equal(finding->actions[finding->action_count - 1].knob, knob->name);

	if (knob->danger && !has_warned)
		draft_remedy(draft, "%s", knob->danger);
	draft_check(draft, action_add(finding, knob, target, old_value, new_value));
}

void draft_set(struct draft *draft, enum knob_id knob, const char *target, const char *value)
{
	AUTO_BUF struct buf old_value = { 0 };
	int rc = knob_read(knob_get(knob), draft->host, target, &old_value);

	draft_check(draft, rc);
	add_action(draft, knob_get(knob), target, rc == 0 ? buf_str(&old_value) : NULL, value);
}

static const char *format_cpus(struct draft *draft, enum knob_id knob, const struct cpuset *cpus,
			       struct buf *out)
{
	knob_format_cpus(knob_get(knob), cpus, out);
	return draft_text(draft, out);
}

void draft_set_cpus(struct draft *draft, enum knob_id knob, const char *target,
		    const struct cpuset *cpus)
{
	AUTO_BUF struct buf value = { 0 };

	draft_set(draft, knob, target, format_cpus(draft, knob, cpus, &value));
}

void draft_set_on_each(struct draft *draft, enum knob_id knob, const struct cpuset *cpus,
		       const char *value)
{
	CPUSET_FOR_EACH(cpu, cpus) {
		char target[16];

		STR_FORMAT(target, "%d", cpu);
		draft_set(draft, knob, target, value);
	}
}

void draft_move_irq(struct draft *draft, int irq, const struct cpuset *cpus)
{
	char target[16];

	STR_FORMAT(target, "%d", irq);
	draft_set_cpus(draft, KNOB_IRQ_AFFINITY, target, cpus);
}

void draft_change_cpus(struct draft *draft, enum knob_id knob, const char *target,
		       const struct cpuset *old_cpus, const struct cpuset *new_cpus)
{
	AUTO_BUF struct buf old_value = { 0 }, new_value = { 0 };

	add_action(draft, knob_get(knob), target,
		   old_cpus ? format_cpus(draft, knob, old_cpus, &old_value) : NULL,
		   format_cpus(draft, knob, new_cpus, &new_value));
}

bool draft_sysctl(struct draft *draft, enum knob_id knob, int64_t value, const char *sentence)
{
	AUTO_BUF struct buf old_value = { 0 };
	int rc = knob_read(knob_get(knob), draft->host, "", &old_value);
	char new_value[24];
	int64_t present;

	draft_check(draft, rc);
	if (rc < 0 || !parse_i64(buf_str(&old_value), INT64_MIN, INT64_MAX, &present))
		return false;
	/* A value above 1 is an interval, and a longer interval is as good. */
	if (present == value || (value > 1 && present > value))
		return false;
	STR_FORMAT(new_value, "%jd", (intmax_t)value);
	draft_remedy(draft, "%s", sentence);
	add_action(draft, knob_get(knob), "", buf_str(&old_value), new_value);
	return true;
}

void draft_hint_word(struct draft *draft, const char *format, ...)
{
	struct result_finding *finding = &draft->finding;
	AUTO_BUF struct buf word = { 0 };

	ADD_SENTENCE(&word, format);
	finding->is_hint = true;
	draft_check(draft, lines_add(&finding->command, &finding->command_count, "%s",
				     draft_text(draft, &word)));
}

void draft_hint(struct draft *draft, const char *words)
{
	while (*words) {
		int length = (int)strcspn(words, " ");

		draft_hint_word(draft, "%.*s", length, words);
		words += length;
		words += strspn(words, " ");
	}
}

void draft_hint_cpus(struct draft *draft)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(&draft->candidate->cpus, &list);
	draft_hint_word(draft, "%s", draft_text(draft, &list));
}

void draft_hint_record(struct draft *draft, const char *event)
{
	draft_hint(draft, "perf record -g -e");
	draft_hint(draft, event);
	draft_hint(draft, "-C");
	draft_hint_cpus(draft);
	draft_hint(draft, "sleep 10");
}

struct cpuset draft_destination(const struct draft *draft, const struct cpuset *allowed)
{
	if (cpuset_overlaps(allowed, &draft->housekeeping))
		return cpuset_common(allowed, &draft->housekeeping);
	return draft->housekeeping;
}

bool draft_is_within(const struct draft *draft, const struct cpuset *cpus)
{
	struct cpuset rest = cpuset_minus(&draft->candidate->cpus, cpus);

	return cpuset_is_empty(&rest);
}

uint64_t draft_workload_wakeups(const struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	uint64_t wakeups = 0;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (cpuset_has(&draft->candidate->cpus, thread->cpu))
			wakeups += thread->wakeups;
	return wakeups;
}

void draft_read_boot_loader(struct draft *draft, struct boot_loader *out)
{
	if (!draft->context->tasks->in_pid_namespace || *draft->host->root)
		draft_check(draft, boot_loader_read(draft->host, out));
}
