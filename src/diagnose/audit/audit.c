/* The table of the audit's rules, and the measured noise that each failed setting accounts for. */

#include "diagnose/audit/audit.h"

#include "diagnose/audit/rules.h"
#include "diagnose/classify.h"
#include "diagnose/findings.h"
#include "host/irq.h"
#include "host/realtime.h"
#include "result/kernel_functions.h"

const char *const outcome_names[] = { "ok", "finding", "unknown", NULL };

static bool is_movable_thread(const struct draft *draft, const struct candidate *candidate,
			      bool must_be_unpinned)
{
	struct task task;

	if (candidate->key.rule != RULE_THREAD)
		return false;
	/* A thread that has exited cannot be read, and most likely was free to run anywhere. */
	if (!diagnose_read_task(draft->context, &candidate->cause->id.task, &task))
		return candidate->cause->id.task.tid || candidate->cause->has_ended;
	return !task.is_bound &&
	       (!must_be_unpinned || cpuset_overlaps(&task.affinity, &draft->housekeeping));
}

static bool is_stray_thread(const struct draft *draft, const struct candidate *candidate)
{
	return is_movable_thread(draft, candidate, false);
}

static bool is_load_balancing(const struct draft *draft, const struct candidate *candidate)
{
	return is_movable_thread(draft, candidate, true) ||
	       (candidate->key.rule == RULE_SOFTIRQ && str_equal(candidate->key.name, "SCHED"));
}

static bool is_irq(const struct draft *draft, const struct candidate *candidate, enum irq_kind kind)
{
	return candidate->key.rule == RULE_DEVICE_IRQ &&
	       irq_kind_of(draft->host->root, candidate->key.irq, candidate->cause->id.name) ==
		       kind;
}

static bool is_managed_irq(const struct draft *draft, const struct candidate *candidate)
{
	return is_irq(draft, candidate, IRQ_MANAGED);
}

static bool is_movable_irq(const struct draft *draft, const struct candidate *candidate)
{
	return is_irq(draft, candidate, IRQ_MOVABLE);
}

static bool is_watchdog(UNUSED const struct draft *draft, const struct candidate *candidate)
{
	return candidate->key.rule == RULE_TIMER &&
	       kernel_function_purpose(candidate->key.name) == PURPOSE_WATCHDOG;
}

static bool is_realtime_limit(const struct draft *draft, const struct candidate *candidate)
{
	if (candidate->key.rule == RULE_FAIR_SERVER)
		return fair_server_exists(draft->host) && diagnose_is_realtime(draft->context);
	return candidate->key.rule == RULE_THROTTLE && !draft->context->noise->throttled_ns &&
	       diagnose_is_realtime(draft->context);
}

/* Whether it is that kernel thread, or its TLB shootdowns. */
static bool is_work_of(const struct candidate *candidate, const char *thread)
{
	if (candidate->key.rule != RULE_TLB)
		return candidate->key.rule == RULE_THREAD && str_equal(candidate->key.name, thread);

	const char *sender = candidate->function
				     ? str_after(candidate->function->sender, KERNEL_SENDER_PREFIX)
				     : NULL;
	return sender && str_equal(sender, thread);
}

static bool is_khugepaged(UNUSED const struct draft *draft, const struct candidate *candidate)
{
	return is_work_of(candidate, "khugepaged");
}

static bool is_ksmd(UNUSED const struct draft *draft, const struct candidate *candidate)
{
	return is_work_of(candidate, "ksmd");
}

static bool is_vmstat(UNUSED const struct draft *draft, const struct candidate *candidate)
{
	const struct cause_detail *work =
		candidate->key.rule == RULE_KWORKER
			? cause_top_detail(candidate->cause, RELATION_FUNCTION)
			: NULL;

	return work && str_after(work->name, "vmstat_");
}

static bool is_machine_check(UNUSED const struct draft *draft, const struct candidate *candidate)
{
	return candidate->key.rule == RULE_TIMER &&
	       kernel_function_purpose(candidate->key.name) == PURPOSE_MACHINE_CHECK;
}

static const struct audit_rule {
	const char *id; /* of the check and of its finding; released, so it never changes */
	void (*inspect)(struct audit_inspection *inspection);
	/* The noise that the setting allows: these candidates, and all those of these rules. */
	bool (*allows)(const struct draft *draft, const struct candidate *candidate);
	bool allows_rule[RULES];
	bool is_about_program;
} rules[] = {
	{ "isolcpus", audit_isolcpus, is_load_balancing },
	{ "nohz-full", audit_nohz_full,
	  .allows_rule = { [RULE_TICK] = true, [RULE_UNNAMED_TIMERS] = true } },
	{ "rcu-nocbs", audit_rcu_nocbs, .allows_rule[RULE_RCU] = true },
	{ "cpuset", audit_cpusets },
	{ "irq-affinity", audit_irqs, is_movable_irq },
	{ "managed-irq", audit_managed_irqs, is_managed_irq },
	{ "irqbalance", audit_irqbalance },
	{ "workqueue-mask", audit_workqueues, .allows_rule[RULE_UNBOUND_KWORKER] = true },
	{ "stray-threads", audit_threads, is_stray_thread },
	{ "smt-sibling", audit_sibling },
	{ "governor", audit_governor },
	{ "idle-states", audit_idle_states, .allows_rule[RULE_SLOW_WAKEUP] = true },
	{ "watchdog", audit_watchdog, is_watchdog },
	{ "nmi-watchdog", audit_nmi_watchdog, .allows_rule[RULE_NMI] = true },
	{ "rt-throttling", audit_realtime_limit, is_realtime_limit },
	{ "transparent-hugepages", audit_huge_pages, is_khugepaged },
	{ "numa-balancing", audit_numa_balancing },
	{ "clock-source", audit_clock_source },
	{ "default-irq-affinity", audit_default_irq_affinity },
	{ "stat-interval", audit_stat_interval, is_vmstat },
	{ "machine-check-poll", audit_machine_check_poll, is_machine_check },
	{ "ksm", audit_ksm, is_ksmd },
	{ "skew-tick", audit_skew_tick },
	{ "program-pins", audit_program_pins, .is_about_program = true },
	{ "program-policy", audit_program_policy, .is_about_program = true },
	{ "program-memory-lock", audit_program_memory_lock, .is_about_program = true },
	{ "program-timer-slack", audit_program_timer_slack, .is_about_program = true },
	{ "program-memory-node", audit_program_memory_node, .is_about_program = true },
	{ "program-quota", audit_program_quota, .is_about_program = true },
};

static const struct audit_rule *find_rule(const char *id)
{
	FOR_EACH(rule, rules, ARRAY_SIZE(rules))
		if (str_equal(rule->id, id))
			return rule;
	return NULL;
}

size_t audit_count_failures(const struct audit *audit)
{
	size_t count = 0;

	FOR_EACH(check, audit->checks, audit->check_count)
		count += check->outcome == OUTCOME_FINDING && !check->is_accepted;
	return count;
}

bool audit_has_check(const char *id)
{
	return find_rule(id);
}

/* Adds the measured noise on the draft's CPUs that the rule's setting allows. */
static int add_noise(const struct audit_rule *rule, const struct draft *draft, uint64_t *total_ns)
{
	AUTO_CANDIDATE_LIST struct candidate_list list = { 0 };
	int rc = classify_noise(&list, draft->context, &draft->candidate->cpus);

	if (rc < 0)
		return rc;
	FOR_EACH(candidate, list.candidates, list.count)
		if (rule->allows_rule[candidate->key.rule] ||
		    (rule->allows && rule->allows(draft, candidate)))
			*total_ns += candidate->total_ns;
	return 0;
}

static int inspect(struct audit *audit, const struct audit_rule *rule,
		   struct diagnose_context *context)
{
	struct audit_inspection inspection = {
		.candidate = { .cpus = audit->cpus, .basis = BASIS_SETTING },
		.program = audit->program,
		.check = ARRAY_PUSH(audit->checks, audit->check_count),
	};
	size_t count_before = audit->finding_count;

	if (!inspection.check)
		return -ENOMEM;
	STR_COPY(inspection.check->id, rule->id);
	inspection.draft = draft_start(context, &inspection.candidate);
	inspection.draft.id = rule->id;
	rule->inspect(&inspection);

	int rc = draft_finish(&inspection.draft, &audit->findings, &audit->finding_count);
	if (rc < 0 || audit->finding_count == count_before)
		return rc;
	inspection.check->outcome = OUTCOME_FINDING;
	if (!context->noise)
		return 0;
	return add_noise(rule, &inspection.draft, &audit->findings[count_before].total_ns);
}

/* If a rule adds a flag to isolcpus=, the earlier rules must run again. */
static int inspect_all(struct audit *audit, struct diagnose_context *context)
{
	do {
		audit_free(audit);
		context->plan.is_outdated = false;
		FOR_EACH(rule, rules, ARRAY_SIZE(rules)) {
			if (rule->is_about_program ? !audit->program
						   : cpuset_is_empty(&audit->cpus))
				continue;

			int rc = inspect(audit, rule, context);
			if (rc < 0) {
				audit_free(audit);
				return rc;
			}
		}
	} while (context->plan.is_outdated);
	return 0;
}

int audit_run(struct audit *out, const struct host *host, const struct task_view *tasks,
	      enum cpu_choice choice)
{
	struct diagnose_context context =
		diagnose_context_make(host, tasks, NULL, &out->cpus, choice);

	return inspect_all(out, &context);
}

int audit_measure(const char *id, const struct noise_result *noise, const struct host *host,
		  const struct task_view *tasks, uint64_t *out_ns)
{
	const struct candidate whole = { .cpus = noise_result_cpus(noise) };
	struct diagnose_context context =
		diagnose_context_make(host, tasks, noise, &whole.cpus, CPU_CHOICE_PICKED);
	const struct draft draft = draft_start(&context, &whole);

	*out_ns = 0;
	return add_noise(find_rule(id), &draft, out_ns);
}

void audit_free(struct audit *audit)
{
	findings_free(audit->findings, audit->finding_count);
	free(audit->checks);
	*audit = (struct audit){ audit->cpus, audit->program };
}

/* An insertion sort is stable, so findings without noise stay in the order of the rules. */
static void sort_by_noise(struct audit *audit)
{
	for (size_t i = 1; i < audit->finding_count; i++) {
		struct result_finding moved = audit->findings[i];
		size_t place = i;

		for (; place > 0 && moved.total_ns > audit->findings[place - 1].total_ns; place--)
			audit->findings[place] = audit->findings[place - 1];
		audit->findings[place] = moved;
	}
}

int audit_rank(struct result *result, const struct host *host, const struct task_view *tasks,
	       enum cpu_choice choice)
{
	AUTO_AUDIT struct audit audit = { noise_result_cpus(&result->noise) };
	struct diagnose_context context =
		diagnose_context_make(host, tasks, &result->noise, &audit.cpus, choice);
	int rc = diagnose_in_context(result, &context);

	if (rc < 0)
		return rc;

	unsigned advised_flags = context.plan.flags;
	rc = inspect_all(&audit, &context);
	if (rc < 0)
		return rc;
	/* The findings must also advise the flags that the audit has added to isolcpus=. */
	if (advised_flags && advised_flags != context.plan.flags) {
		rc = diagnose_in_context(result, &context);
		if (rc < 0)
			return rc;
	}
	sort_by_noise(&audit);
	result->settings = MOVE(audit.findings);
	result->setting_count = audit.finding_count;
	audit.finding_count = 0;
	return 0;
}
