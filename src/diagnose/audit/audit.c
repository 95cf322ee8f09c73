#include "diagnose/audit/rules.h"
#include "diagnose/classify.h"
#include "diagnose/findings.h"
#include "host/irq.h"
#include "host/realtime.h"
#include "result/kernel_functions.h"

#define OFFENDERS_SHOWN 5

const char *const outcome_names[] = { "ok", "finding", "unknown", NULL };

/* Whether a setting is what let this suspect's noise through. */
typedef bool blame_fn(const struct draft *draft, const struct candidate *candidate);

static bool is_thread(const struct draft *draft, const struct candidate *candidate, bool must_roam)
{
	struct task task;

	if (candidate->advise != rule_thread)
		return false;
	/* One that has ended cannot be asked, and was most likely started anywhere. */
	if (!task_read(draft->tasks, task_view_id(draft->tasks, &candidate->cause->id.task), &task))
		return candidate->cause->id.task.tid || candidate->cause->has_ended;
	return !task.is_bound &&
	       (!must_roam || cpuset_overlaps(&task.affinity, &draft->housekeeping));
}

static bool is_stray(const struct draft *draft, const struct candidate *candidate)
{
	return is_thread(draft, candidate, false);
}

static bool is_balanced(const struct draft *draft, const struct candidate *candidate)
{
	return is_thread(draft, candidate, true) ||
	       (candidate->advise == rule_softirq && str_equal(candidate->name, "SCHED"));
}

static bool is_irq(const struct draft *draft, const struct candidate *candidate, enum irq_kind kind)
{
	return candidate->advise == rule_device_irq &&
	       irq_kind_of(draft->host->root, candidate->number, candidate->cause->id.name) == kind;
}

static bool is_managed(const struct draft *draft, const struct candidate *candidate)
{
	return is_irq(draft, candidate, IRQ_MANAGED);
}

static bool is_movable(const struct draft *draft, const struct candidate *candidate)
{
	return is_irq(draft, candidate, IRQ_MOVABLE);
}

static bool is_unbound(__attribute__((unused)) const struct draft *draft,
		       const struct candidate *candidate)
{
	return candidate->advise == rule_kworker && candidate->number;
}

static bool is_watchdog(__attribute__((unused)) const struct draft *draft,
			const struct candidate *candidate)
{
	return candidate->advise == rule_timer &&
	       kernel_function_purpose(candidate->name) == PURPOSE_WATCHDOG;
}

static bool is_realtime_limit(const struct draft *draft, const struct candidate *candidate)
{
	if (candidate->advise == rule_fair_server)
		return fair_server_exists(draft->host) && advice_is_realtime(draft);
	return candidate->advise == rule_throttle && !draft->result->noise.throttled_ns &&
	       advice_is_realtime(draft);
}

static bool is_khugepaged(__attribute__((unused)) const struct draft *draft,
			  const struct candidate *candidate)
{
	if (candidate->advise == rule_tlb)
		return candidate->function &&
		       str_equal(candidate->function->sender, KERNEL_SENDER_PREFIX "khugepaged");
	return candidate->advise == rule_thread && str_equal(candidate->name, "khugepaged");
}

static const struct rule {
	const char *id;
	draft_writer *inspect;
	blame_fn *blames;
	draft_writer *blames_all; /* the suspects of that rule */
} rules[] = {
	{ "isolcpus", audit_isolcpus, is_balanced },
	{ "nohz-full", audit_nohz_full, .blames_all = rule_tick },
	{ "rcu-nocbs", audit_rcu_nocbs, .blames_all = rule_rcu },
	{ "cpuset", audit_cpusets },
	{ "irq-affinity", audit_irqs, is_movable },
	{ "managed-irq", audit_managed_irqs, is_managed },
	{ "irqbalance", audit_irqbalance },
	{ "workqueue-mask", audit_workqueues, is_unbound },
	{ "stray-threads", audit_threads, is_stray },
	{ "smt-sibling", audit_sibling },
	{ "governor", audit_governor },
	{ "idle-states", audit_idle_states, .blames_all = rule_slow_wakeup },
	{ "watchdog", audit_watchdog, is_watchdog },
	{ "nmi-watchdog", audit_nmi_watchdog, .blames_all = rule_nmi },
	{ "rt-throttling", audit_realtime_limit, is_realtime_limit },
	{ "transparent-hugepages", audit_huge_pages, is_khugepaged },
	{ "numa-balancing", audit_numa_balancing },
	{ "clock-source", audit_clock_source },
};

void audit_offenders_free(struct audit_offenders *offenders)
{
	buf_free(&offenders->names);
}

void audit_offenders_add(struct audit_offenders *offenders, const struct cpuset *cpus,
			 const char *name)
{
	offenders->cpus = cpuset_union(&offenders->cpus, cpus);
	if (offenders->count++ <= OFFENDERS_SHOWN)
		buf_printf(&offenders->names, "%s%s", offenders->count > 1 ? ", " : "",
			   offenders->count > OFFENDERS_SHOWN ? "and more" : name);
}

bool audit_narrow_to(struct draft *draft, const struct cpuset *cpus)
{
	struct audit_inspection *inspection = (void *)draft;

	inspection->candidate.cpus = cpuset_common(inspection->cpus, cpus);
	advice_aim(draft, &inspection->candidate, inspection->cpus);
	return !cpuset_is_empty(&inspection->candidate.cpus);
}

bool audit_narrow_outside(struct draft *draft, const struct cpuset *cpus)
{
	struct cpuset rest = cpuset_minus(((struct audit_inspection *)draft)->cpus, cpus);

	return audit_narrow_to(draft, &rest);
}

void audit_cannot_read(struct draft *draft, const char *path)
{
	struct audit_check *check = ((struct audit_inspection *)draft)->check;

	check->outcome = OUTCOME_UNKNOWN;
	STR_FORMAT(check->reason, "%s cannot be read", path);
}

void audit_note_pending(struct draft *draft, const char *text)
{
	STR_COPY(((struct audit_inspection *)draft)->check->reason, text);
}

static int add_noise(const struct rule *rule, const struct draft *draft,
		     struct result_finding *finding)
{
	struct candidates all = { .host = draft->host, .tasks = draft->tasks };

	candidates_gather(&all, &draft->result->noise, &draft->candidate->cpus);
	FOR_EACH(candidate, all.candidates, all.count)
		if (candidate->advise == rule->blames_all ||
		    (rule->blames && rule->blames(draft, candidate)))
			finding->total_ns += candidate->total_ns;
	free(all.candidates);
	return all.failed ? -ENOMEM : 0;
}

static int inspect(struct audit *out, const struct rule *rule, const struct draft *common)
{
	struct audit_inspection inspection = {
		*common,
		{ rule->inspect, .cpus = out->cpus, .basis = BASIS_SETTING },
		&out->cpus,
		ARRAY_PUSH(out->checks, out->check_count),
	};
	struct draft *draft = &inspection.draft;
	size_t count = out->finding_count;

	if (!inspection.check)
		return -ENOMEM;
	STR_COPY(inspection.check->id, rule->id);
	draft->id = rule->id;
	advice_aim(draft, &inspection.candidate, &out->cpus);

	int rc = advice_add_finding(draft, &out->findings, &out->finding_count);
	if (rc < 0 || count == out->finding_count)
		return rc;
	inspection.check->outcome = OUTCOME_FINDING;
	return draft->result ? add_noise(rule, draft, &out->findings[count]) : 0;
}

static int inspect_all(struct audit *out, const struct draft *common)
{
	do {
		audit_free(out);
		common->plan->is_outdated = false;
		FOR_EACH(rule, rules, ARRAY_SIZE(rules)) {
			int rc = inspect(out, rule, common);

			if (rc < 0)
				return rc;
		}
	} while (common->plan->is_outdated);
	return 0;
}

int audit_run(struct audit *out, const struct host *host, const struct task_view *tasks,
	      enum cpu_choice choice)
{
	struct draft common = { .host = host, .tasks = tasks };
	struct isolation_plan plan = advice_plan(&common, &out->cpus, choice);

	common.plan = &plan;
	return inspect_all(out, &common);
}

/* The result's findings and its settings must give the same value of isolcpus=. */
static int inspect_with_findings(struct audit *out, struct result *result,
				 const struct draft *common)
{
	int rc = diagnose_with_plan(result, common);
	unsigned flags = common->plan->flags;

	if (rc == 0)
		rc = inspect_all(out, common);
	if (rc == 0 && flags && flags != common->plan->flags)
		rc = diagnose_with_plan(result, common);
	return rc;
}

void audit_free(struct audit *audit)
{
	findings_free(audit->findings, audit->finding_count);
	free(audit->checks);
	*audit = (struct audit){ audit->cpus };
}

int audit_rank(struct result *result, const struct host *host, const struct task_view *tasks,
	       enum cpu_choice choice)
{
	AUTO_AUDIT struct audit audit = { noise_result_cpus(&result->noise) };
	struct draft common = { .host = host, .tasks = tasks, .result = result };
	struct isolation_plan plan = advice_plan(&common, &audit.cpus, choice);

	common.plan = &plan;

	int rc = inspect_with_findings(&audit, result, &common);

	/* Those without noise stay in the order of the rules. */
	for (size_t i = 1; i < audit.finding_count; i++)
		for (struct result_finding *at = &audit.findings[i];
		     at > audit.findings && at->total_ns > at[-1].total_ns; at--) {
			struct result_finding moved = *at;

			*at = at[-1];
			at[-1] = moved;
		}
	result->settings = MOVE(audit.findings);
	result->setting_count = audit.finding_count;
	return rc;
}
