#include "diagnose/findings.h"

#include <string.h>

#include "diagnose/advice.h"
#include "noise/functions.h"

/* A cause matters if it has this part of its CPU's noise, or of its CPU's longest gap. */
#define MATTERS_OF_NOISE 0.02
#define MATTERS_OF_WORST 0.25

/* No command sets aside so many CPUs that the rest of the machine has less than this part. */
#define SPARE_ONE_IN 16

struct suspects {
	struct suspect *suspects;
	size_t count;
	bool failed;
	const struct task_view *tasks;
	const struct noise_cpu *cpu; /* being gone through */
	const struct cause *cause;
};

struct share {
	uint64_t count, total_ns, max_ns;
	const struct cause_detail *function;
};

static struct suspect *find_or_add(struct suspects *all, advise_fn *advise, int number,
				   const char *name)
{
	FOR_EACH(known, all->suspects, all->count)
		if (known->advise == advise && known->number == number &&
		    str_equal(known->name, name))
			return known;

	struct suspect *suspect = ARRAY_PUSH(all->suspects, all->count);
	if (!suspect) {
		all->failed = true;
		return NULL;
	}
	suspect->advise = advise;
	suspect->number = number;
	STR_COPY(suspect->name, name);
	return suspect;
}

static void accuse(struct suspects *all, advise_fn *advise, int number, const char *name,
		   struct share share)
{
	bool matters = (double)share.total_ns >= MATTERS_OF_NOISE * (double)all->cpu->noise_ns ||
		       (double)share.max_ns >= MATTERS_OF_WORST * (double)all->cpu->max_ns;
	/* A thread that roams is kept only where it matters, so that this list stays short. */
	struct suspect *suspect = share.total_ns && (matters || advise != advise_thread)
					  ? find_or_add(all, advise, number, name)
					  : NULL;

	if (!suspect)
		return;
	if (!suspect->cause || share.total_ns > suspect->largest_ns) {
		suspect->cause = all->cause;
		suspect->function = share.function;
		suspect->largest_ns = share.total_ns;
	}
	cpuset_add(&suspect->cpus, all->cpu->cpu);
	suspect->count += share.count;
	suspect->total_ns += share.total_ns;
	suspect->max_ns = MAX(suspect->max_ns, share.max_ns);
	suspect->matters |= matters;
	suspect->was_steered |= advise == advise_softirq && all->cause->id.kind == CAUSE_IPI;
}

/* Any user can name a thread "kworker/0:0". One that is gone or out of sight is believed. */
static bool is_impostor(const struct suspects *all)
{
	struct task task;

	return task_read(all->tasks, task_view_id(all->tasks, &all->cause->id.task), &task) &&
	       !task.is_kernel;
}

static bool is_local_timer(const char *name)
{
	return str_equal(name, "local_timer") || str_equal(name, "arch_timer");
}

/* Its timer hands a part of the work to the migration thread. */
static bool is_lockup_watchdog(const struct cause *cause)
{
	const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);

	return str_after(cause->id.name, "migration/") && waker && is_local_timer(waker->name);
}

static void accuse_thread(struct suspects *all, struct share whole)
{
	const struct cause *cause = all->cause;
	const char *name = cause->id.name, *irq = str_after(name, "irq/");
	uint64_t number;

	if (cause->id.is_self)
		accuse(all, advise_self, 0, "", whole);
	else if (str_after(name, "kworker/") && !is_impostor(all))
		accuse(all, advise_kworker, str_after(name, "kworker/u") != NULL, "", whole);
	else if (is_lockup_watchdog(cause) && !is_impostor(all))
		accuse(all, advise_timer, 0, "watchdog_timer_fn",
		       (struct share){ .total_ns = whole.total_ns, .max_ns = whole.max_ns });
	else if (str_after(name, "rcuc/") && !is_impostor(all))
		accuse(all, advise_rcu, 0, "", whole);
	else if (irq && scan_u64(&irq, &number) && *irq == '-' && !is_impostor(all))
		accuse(all, advise_device, (int)number, "", whole);
	else
		accuse(all, advise_thread, cause->id.task.host_tid, name, whole);
}

/* A timer interrupt or an IPI serves many functions, and each has its own remedy. */
static void accuse_functions(struct suspects *all, struct share whole, advise_fn *advise)
{
	const struct cause *cause = all->cause;
	int number = advise == advise_ipi && str_equal(cause->id.name, "reschedule");
	struct share rest = whole;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation != RELATION_FUNCTION)
			continue;

		enum function_purpose purpose = function_purpose(detail->name);
		struct share part = { detail->count, detail->total_ns,
				      detail->total_ns == whole.total_ns ? whole.max_ns : 0,
				      detail };
		if (purpose == PURPOSE_TICK)
			accuse(all, advise_tick, 0, "", part);
		else if (purpose == PURPOSE_TLB)
			accuse(all, advise_tlb, 0, "", part);
		else if (purpose == PURPOSE_RPS)
			accuse(all, advise_softirq, 0, "NET_RX",
			       (struct share){ .total_ns = part.total_ns });
		else
			accuse(all, advise, number, detail->name, part);
		rest = (struct share){ rest.count - MIN(rest.count, part.count),
				       rest.total_ns - MIN(rest.total_ns, part.total_ns), 0 };
	}
	if (rest.count)
		accuse(all, advise, number, "", rest);
}

static void accuse_cause(struct suspects *all)
{
	const struct cause_id *id = &all->cause->id;
	struct share whole = { all->cause->count, all->cause->total_ns, all->cause->max_ns };

	switch (id->kind) {
	case CAUSE_THREAD:
		accuse_thread(all, whole);
		break;
	case CAUSE_IRQ:
		if (is_local_timer(id->name) && !all->cause->detail_count)
			accuse(all, advise_tick, true, "", whole);
		else if (is_local_timer(id->name))
			accuse_functions(all, whole, advise_timer);
		else if (id->is_device)
			accuse(all, advise_device, id->irq, "", whole);
		break;
	case CAUSE_IPI:
		accuse_functions(all, whole, advise_ipi);
		break;
	case CAUSE_SOFTIRQ:
		if (str_equal(id->name, "RCU"))
			accuse(all, advise_rcu, 0, "", whole);
		else
			accuse(all, advise_softirq, 0, id->name, whole);
		break;
	case CAUSE_NMI:
		accuse(all, advise_nmi, 0, "", whole);
		break;
	case CAUSE_THROTTLE:
		accuse(all, advise_throttle, 0, "", whole);
		break;
	case CAUSE_UNEXPLAINED:
		accuse(all, advise_unexplained, 0, "", whole);
		break;
	default:
		break;
	}
}

static int compare_suspects(const void *a, const void *b)
{
	return COMPARE(((const struct suspect *)b)->total_ns,
		       ((const struct suspect *)a)->total_ns);
}

/* CPUs that are neither measured nor set aside, if there are any; else any but the suspect's. */
static struct cpuset find_elsewhere(const struct host *host, const struct cpuset *measured,
				    const struct suspect *suspect)
{
	struct cpuset busy = cpuset_minus(&host->online, &host->quiet);
	struct cpuset spare = cpuset_minus(&busy, measured);

	return cpuset_is_empty(&spare) ? cpuset_minus(&busy, &suspect->cpus) : spare;
}

static int add_finding(struct result *result, struct advice *advice)
{
	struct finding finding = { .total_ns = advice->suspect->total_ns };
	struct buf cpus = { 0 };

	advice->finding = &finding;
	advice->suspect->advise(advice);
	advice->finding = NULL;
	cpuset_format(&advice->suspect->cpus, &cpus);
	STR_COPY(finding.id, advice->id);
	finding.cpus = buf_take(&cpus);
	finding.evidence = buf_take(&advice->evidence);
	finding.remedy = buf_take(&advice->remedy);

	bool is_whole = !advice->failed && finding.cpus && finding.evidence && finding.remedy;
	struct finding *slot =
		is_whole ? ARRAY_PUSH(result->findings, result->finding_count) : NULL;
	if (!slot) {
		finding_free(&finding);
		return -ENOMEM;
	}
	*slot = finding;
	return 0;
}

static void add_findings(struct result *result, struct suspects *all, const struct advice *common,
			 const struct cpuset *asked)
{
	FOR_EACH(suspect, all->suspects, all->count) {
		struct advice advice = *common;

		if (!suspect->matters || result->finding_count >= FINDING_LIMIT)
			continue;
		advice.suspect = suspect;
		advice.where = cpuset_label(&suspect->cpus);
		advice.elsewhere = find_elsewhere(common->host, asked, suspect);
		all->failed |= add_finding(result, &advice) < 0;
	}
}

static struct isolation_plan plan_isolation(const struct host *host, const struct cpuset *asked,
					    bool is_survey)
{
	struct isolation_plan plan = { .cpus = *asked };
	struct cpuset new = cpuset_minus(asked, &host->quiet);
	struct cpuset left = cpuset_minus(&host->online, &host->quiet);

	/* The boot CPU keeps the timekeeping, and what the others are spared. */
	cpuset_remove(&plan.cpus, 0);
	left = cpuset_minus(&left, asked);
	if (!cpuset_is_empty(&new) &&
	    (is_survey || cpuset_count(&left) * SPARE_ONE_IN < cpuset_count(&host->online)))
		plan.cpus = (struct cpuset){ 0 };
	return plan;
}

int findings_draw(struct result *result, const struct host *host, const struct task_view *tasks,
		  bool is_survey)
{
	struct suspects all = { .tasks = tasks };
	struct cpuset asked = { 0 };

	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count) {
		cpuset_add(&asked, cpu->cpu);
		if (!noise_cpu_measured(cpu))
			continue;
		all.cpu = cpu;
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
			all.cause = cause;
			accuse_cause(&all);
		}

		/* On a busy CPU a quota's time goes to whoever ran, so no cause shows it. */
		struct suspect *quota = result->noise.throttled_ns
						? find_or_add(&all, advise_throttle, 0, "")
						: NULL;
		if (quota) {
			quota->matters = true;
			cpuset_add(&quota->cpus, cpu->cpu);
		}
	}
	ARRAY_SORT(all.suspects, all.count, compare_suspects);

	struct isolation_plan plan = plan_isolation(host, &asked, is_survey);
	struct advice common = { .host = host, .tasks = tasks, .result = result, .plan = &plan };
	add_findings(result, &all, &common, &asked);
	/* A finding has added a flag to isolcpus that an earlier one did not know of. */
	if (plan.wants_domain && plan.wants_managed_irq) {
		while (result->finding_count)
			finding_free(&result->findings[--result->finding_count]);
		add_findings(result, &all, &common, &asked);
	}
	free(all.suspects);
	return all.failed ? -ENOMEM : 0;
}
