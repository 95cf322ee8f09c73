/* Rules for the steps of a wake-up: timer slack, idle states, and code that cannot be interrupted.
 */

#include <string.h>

#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/table.h"
#include "host/idle.h"
#include "host/preemption.h"
#include "result/key_frames.h"

/* A step matters if it has this part of all latency, or of the longest wake-up. */
#define MATTERS_SHARE 0.25
/* Every kernel has shorter sections, and a virtual machine's interrupts are late by as much. */
#define LONG_IRQS_OFF_NS (50 * NS_PER_US)
#define LONG_UNPREEMPTED_NS (100 * NS_PER_US)

/* The wake-ups of one probe or one watched thread. */
struct woken {
	struct noise_latency latency;
	const struct noise_thread *thread; /* NULL for a probe */
	int cpu;
	uint64_t limit_ns; /* 0 if there is none */
};

static enum rule_id rule_of_step(const struct cause_id *id)
{
	if (latency_step_is(LATENCY_STEP_SLACK, id))
		return RULE_TIMER_SLACK;
	if (latency_step_is(LATENCY_STEP_LATE_IRQ, id))
		return RULE_INTERRUPTS_OFF;
	if (latency_step_is(LATENCY_STEP_LATE_IRQ_IN_IDLE, id) ||
	    latency_step_is(LATENCY_STEP_IDLE_EXIT, id))
		return RULE_DEEP_IDLE;
	return RULES;
}

static bool step_matters(const struct woken *sleeper, const struct cause *step, enum rule_id rule)
{
	bool is_in_tail = (double)step->max_ns >= MATTERS_SHARE * (double)sleeper->latency.max_ns;

	if (rule == RULE_INTERRUPTS_OFF)
		return step->over_limit_ns || (is_in_tail && step->max_ns >= LONG_IRQS_OFF_NS);
	return step->over_limit_ns || is_in_tail ||
	       (double)step->total_ns >= MATTERS_SHARE * (double)sleeper->latency.total_ns;
}

/* Like all that delays a wake-up, a candidate is ranked by its longest share. */
static struct candidate *add_share(struct candidate_list *list, enum rule_id rule,
				   const struct woken *sleeper, struct cause share,
				   const struct noise_link *link)
{
	struct candidate *candidate = candidate_list_get(list, (struct candidate_key){ rule });

	if (!candidate)
		return NULL;
	if (share.max_ns > candidate->max_ns) {
		candidate->max_ns = share.max_ns;
		candidate->weight_ns = (double)share.max_ns;
		candidate->link = link;
		candidate->sleeper = sleeper->thread;
	}
	cpuset_add(&candidate->cpus, sleeper->cpu);
	candidate->count += share.count;
	candidate->total_ns += share.total_ns;
	candidate->over_limit_ns += share.over_limit_ns;
	candidate->matters = true;
	return candidate;
}

/*
 * The step's longest link among the worst wake-ups, or NULL. If that has no stack, a link of the
 * same thread that is nearly as long stands in for it.
 */
static const struct noise_link *find_link(const struct woken *sleeper, const struct cause *step)
{
	const struct noise_link *longest = NULL;

	FOR_EACH(wakeup, sleeper->latency.worst, sleeper->latency.worst_count)
		FOR_EACH(link, wakeup->chain, wakeup->chain_count) {
			if (!cause_id_equal(&link->id, &step->id))
				continue;
			if (link->duration_ns == step->max_ns)
				longest = link;
			if (longest && link->origin_stack &&
			    link->duration_ns > step->max_ns / 4 * 3 &&
			    str_equal(link->origin, longest->origin))
				return link;
		}
	return longest;
}

static int find_steps(struct candidate_list *list, const struct woken *sleeper)
{
	FOR_EACH(step, sleeper->latency.causes.causes, sleeper->latency.causes.count) {
		enum rule_id rule = rule_of_step(&step->id);

		if (rule != RULES && step_matters(sleeper, step, rule) &&
		    !add_share(list, rule, sleeper, *step, find_link(sleeper, step)))
			return -ENOMEM;
	}
	return 0;
}

static int find_unpreempted(struct candidate_list *list, const struct noise_result *noise,
			    const struct woken *sleeper)
{
	FOR_EACH(wakeup, sleeper->latency.worst, sleeper->latency.worst_count) {
		const struct noise_link *blocker = noise_gap_longest_thread(wakeup);
		uint64_t ns = wakeup->wakeup.unpreempted_ns;
		struct cause share = { .count = 1, .total_ns = ns, .max_ns = ns };

		/* Otherwise the blocker may be another thread, and a more urgent one. */
		if (!blocker || ns < LONG_UNPREEMPTED_NS || ns < blocker->duration_ns ||
		    (double)ns < MATTERS_SHARE * (double)sleeper->latency.max_ns ||
		    rule_is_served_turn(noise, wakeup, blocker))
			continue;
		if (sleeper->limit_ns && wakeup->duration_ns > sleeper->limit_ns)
			share.over_limit_ns = MIN(ns, wakeup->duration_ns - sleeper->limit_ns);
		/* It ranks just below the thread that did not yield: moving that needs no reboot.
		 */
		share.over_limit_ns -= share.over_limit_ns > 1;

		struct candidate *candidate =
			add_share(list, RULE_PREEMPTION, sleeper, share, blocker);
		if (!candidate)
			return -ENOMEM;
		candidate->weight_ns = (double)candidate->link->duration_ns - 1;
	}
	return 0;
}

static int find_for_sleeper(struct candidate_list *list, const struct noise_result *noise,
			    const struct woken *sleeper)
{
	return find_steps(list, sleeper) ?: find_unpreempted(list, noise, sleeper);
}

/* Many threads sleep on timers and do not mind being late. These seem to mind. */
static bool minds_latency(const struct noise_result *noise, const struct noise_thread *thread)
{
	if (noise->latency_limit_ns)
		return thread->latency.max_ns > noise->latency_limit_ns;
	return thread->latency.period_ns;
}

int rule_find_wakeups(struct candidate_list *list, const struct noise_result *noise)
{
	int rc = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (rc == 0 && noise_cpu_measured(cpu) && noise_cpu_times_wakeups(cpu))
			rc = find_for_sleeper(list, noise,
					      &(struct woken){ noise_cpu_latency(cpu), NULL,
							       cpu->cpu, noise->gap_limit_ns });
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (rc == 0 && thread->cpu >= 0 && minds_latency(noise, thread))
			rc = find_for_sleeper(list, noise,
					      &(struct woken){ thread->latency, thread, thread->cpu,
							       noise->latency_limit_ns });

	/* The gaps have a finding of their own for a part of the same time. */
	bool has_idle = false;
	FOR_EACH(candidate, list->candidates, list->count)
		has_idle |= candidate->key.rule == RULE_DEEP_IDLE;
	FOR_EACH(candidate, list->candidates, list->count)
		candidate->matters &= !has_idle || candidate->key.rule != RULE_SLOW_WAKEUP;
	return rc;
}

struct sleeper_label {
	char text[CAUSE_NAME_SIZE + 32];
};

static struct sleeper_label label_sleeper(const struct draft *draft)
{
	const struct noise_thread *thread = draft->candidate->sleeper;
	struct sleeper_label label = { "the probe" };

	if (thread)
		STR_FORMAT(label.text, "thread \"%s\" (%d)", thread->name,
			   task_shown_tid(&thread->ids));
	return label;
}

void rule_timer_slack(struct draft *draft)
{
	draft_evidence(draft,
		       "Timer slack delayed the wake-ups of %s on %s by up to %s. The kernel may "
		       "fire an ordinary thread's timers that much later, to batch them.",
		       label_sleeper(draft).text, draft->where.text,
		       duration_label(draft->candidate->max_ns).text);
	if (!draft->candidate->sleeper) {
		draft_remedy(draft, "A real-time thread has no slack. To measure as one, run as "
				    "root with -P f:95.");
		return;
	}
	draft_remedy(
		draft,
		"Have the thread call prctl(PR_SET_TIMERSLACK, 1), or set TimerSlackNSec=1 in its "
		"systemd unit. The timeouts of poll, select and epoll_wait keep a slack of 0.1%% "
		"even so; "
		"a timerfd has none. A real-time policy ends all slack.");
}

/* The deepest state that any of the candidate's CPUs may enter. False if none has idle states. */
static bool find_deepest_state(const struct draft *draft, struct idle_state *deepest)
{
	struct idle_state state;
	bool is_found = false;

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus)
		if (idle_deepest_state(draft->host->root, cpu, &state) &&
		    (!is_found || state.latency_us > deepest->latency_us)) {
			*deepest = state;
			is_found = true;
		}
	return is_found;
}

void rule_deep_idle(struct draft *draft)
{
	uint64_t max_ns = draft->candidate->max_ns;
	struct idle_state deepest;

	draft_evidence(draft, "Getting %s out of idle delayed %s by up to %s, and by %s in all.",
		       draft->where.text, label_sleeper(draft).text, duration_label(max_ns).text,
		       duration_label(draft->candidate->total_ns).text);
	if (draft->host->is_virtual) {
		advise_idle_vcpu(draft);
		return;
	}
	if (!find_deepest_state(draft, &deepest) || deepest.latency_us <= KNOB_IDLE_LATENCY_US ||
	    advise_are_idle_states_limited(draft)) {
		draft_remedy(draft,
			     "The kernel uses no deep idle state there. If this delay is too "
			     "long, pick the low-latency profile in the firmware's setup, or "
			     "poll instead of sleeping.");
		return;
	}
	draft_evidence(draft, "The deepest idle state there, %s, takes %jd us to leave.",
		       deepest.name, (intmax_t)deepest.latency_us);
	if (max_ns > 2 * (uint64_t)deepest.latency_us * NS_PER_US + LONG_IRQS_OFF_NS)
		draft_evidence(draft, "That does not explain the longest delay; firmware may.");
	advise_idle_states(draft);
}

static void state_stack(struct draft *draft, const char *words, const struct frames *frames)
{
	struct key_frames key = key_frames_of(frames);
	AUTO_BUF struct buf text = { 0 };

	key_frames_add(&text, &key);
	draft_evidence(draft, "%s %s.", words, draft_text(draft, &text));
}

/* An interrupt that was held back comes in right where interrupts are enabled again. */
static bool ends_section(const struct frames *frames)
{
	static const char *const enablers[] = { "unlock_irq", "irq_restore", "irq_enable",
						"finish_task_switch" };

	FOR_EACH(frame, frames->entries, MIN(frames->kernel_count, 1))
		FOR_EACH(enabler, enablers, ARRAY_SIZE(enablers))
			if (strstr(frame->name, *enabler))
				return true;
	return false;
}

void rule_interrupts_off(struct draft *draft)
{
	const struct noise_link *link = draft->candidate->link;
	const struct frames *frames =
		link ? noise_result_gap_stack(draft->context->noise, link->origin_stack) : NULL;
	const char *outsider = draft->host->is_virtual ? "the hypervisor" : "firmware";

	draft_evidence(draft, "The timer interrupt of %s came up to %s late while %s was busy.",
		       label_sleeper(draft).text, duration_label(draft->candidate->max_ns).text,
		       draft->where.text);
	if (link && link->origin[0])
		draft_evidence(draft, "Thread \"%s\" was running then.", link->origin);
	if (frames && frames->count)
		state_stack(draft, "The interrupt came in at", frames);
	if (frames && ends_section(frames)) {
		draft_remedy(
			draft,
			"That code had switched interrupts off. Keep the thread that runs it off "
			"%s.",
			draft->where.text);
		if (!str_equal(preemption_read(draft->host).model, "rt"))
			draft_remedy(draft, "A PREEMPT_RT kernel has far fewer such sections.");
		return;
	}
	if (frames && frames->count && !frames->kernel_count)
		draft_remedy(draft,
			     "A program cannot switch interrupts off, so %s has most likely "
			     "held the CPU.",
			     outsider);
	else
		draft_remedy(draft,
			     "Either kernel code had switched interrupts off, or %s held the "
			     "CPU.",
			     outsider);
	draft_remedy(draft, "A busy loop makes no system calls, so it shows only the stops that "
			    "come from outside the kernel, as unexplained gaps:");
	draft_hint(draft, "quietcore why -c");
	draft_hint_cpus(draft);
}

static void state_unpreempted(struct draft *draft)
{
	const struct noise_link *link = draft->candidate->link;
	const struct frames *frames = noise_result_gap_stack(draft->context->noise, link->stack);

	draft_evidence(
		draft,
		"Thread \"%s\" is less urgent than %s, but was not preempted for up to %s on "
		"%s, as it was in the kernel.",
		link->id.name, label_sleeper(draft).text,
		duration_label(draft->candidate->max_ns).text, draft->where.text);
	if (frames && frames->count && !link->is_at_sleep)
		state_stack(draft, "It was seen in", frames);
	else if (draft->host->is_virtual)
		draft_evidence(draft, "The hypervisor may have taken a part of that time.");
}

void rule_preemption_model(struct draft *draft)
{
	struct preemption preemption = preemption_read(draft->host);

	state_unpreempted(draft);
	draft_evidence(
		draft,
		"The kernel's preemption model is \"%s\", in which kernel code runs until it "
		"yields.",
		preemption.model);
	if (preemption.is_dynamic)
		advise_full_preemption(draft);
	else
		draft_remedy(
			draft,
			"Keep that thread off %s, or use a kernel built with CONFIG_PREEMPT or "
			"CONFIG_PREEMPT_RT.",
			draft->where.text);
}

void rule_preemption(struct draft *draft)
{
	struct preemption preemption = preemption_read(draft->host);

	if (preemption.model[0] && !preemption_is_prompt(preemption.model)) {
		rule_apply(RULE_PREEMPTION_MODEL, draft);
		return;
	}
	state_unpreempted(draft);
	draft_remedy(draft, "Keep that thread off %s.", draft->where.text);
	if (!preemption.model[0]) {
		draft_remedy(draft,
			     "The kernel's preemption model could not be read. If " PREEMPTION_FILE
			     " shows (none) or (voluntary), the boot option preempt=full ends most "
			     "such delays.");
		return;
	}
	draft_evidence(draft, "This kernel can preempt its own code, so that code had switched "
			      "preemption off, as a spinlock does.");
	if (!str_equal(preemption.model, "rt"))
		draft_remedy(draft, "A PREEMPT_RT kernel can preempt most such sections too.");
}
