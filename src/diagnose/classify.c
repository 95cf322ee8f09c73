#include "diagnose/classify.h"

#include <string.h>

#include "host/irq.h"
#include "result/kernel_functions.h"
#include "result/process_tree.h"

/* A cause matters if it has this part of its CPU's noise, or of its CPU's longest gap. */
#define MATTERS_OF_NOISE 0.02
#define MATTERS_OF_WORST 0.25

struct share {
	uint64_t count, total_ns, max_ns;
	const struct cause_detail *function;
};

struct candidate *candidates_get(struct candidates *all, draft_writer *advise, int number,
				 const char *name)
{
	FOR_EACH(known, all->candidates, all->count)
		if (known->advise == advise && known->number == number &&
		    str_equal(known->name, name))
			return known;

	struct candidate *candidate = ARRAY_PUSH(all->candidates, all->count);
	if (!candidate) {
		all->failed = true;
		return NULL;
	}
	candidate->advise = advise;
	candidate->number = number;
	STR_COPY(candidate->name, name);
	return candidate;
}

static void classify(struct candidates *all, draft_writer *advise, int number, const char *name,
		     struct share share)
{
	bool matters = (double)share.total_ns >= MATTERS_OF_NOISE * (double)all->cpu->noise_ns ||
		       (double)share.max_ns >= MATTERS_OF_WORST * (double)all->cpu->max_ns;
	/* A thread that roams is kept only where it matters, so that this list stays short. */
	struct candidate *candidate = share.total_ns && (matters || advise != rule_thread)
					      ? candidates_get(all, advise, number, name)
					      : NULL;

	if (!candidate)
		return;
	if (!candidate->cause || share.total_ns > candidate->largest_ns) {
		candidate->cause = all->cause;
		candidate->function = share.function;
		candidate->largest_ns = share.total_ns;
	}
	/* The longest run may be in a share that does not know its own. */
	if (share.max_ns && (candidate->max_ns || !candidate->total_ns))
		candidate->max_ns = MAX(candidate->max_ns, share.max_ns);
	else
		candidate->max_ns = 0;
	cpuset_add(&candidate->cpus, all->cpu->cpu);
	candidate->count += share.count;
	candidate->total_ns += share.total_ns;
	candidate->weight_ns += (double)share.total_ns;
	candidate->matters |= matters;
	candidate->was_steered |= advise == rule_softirq && all->cause->id.kind == CAUSE_IPI;
}

/* Any user can name a thread "kworker/0:0". One that is gone or out of sight is believed. */
static bool is_impostor(const struct candidates *all)
{
	struct task task;

	return task_read(all->tasks, task_view_id(all->tasks, &all->cause->id.task), &task) &&
	       !task.is_kernel;
}

/* Its timer hands a part of the work to the migration thread. */
static bool is_lockup_watchdog(const struct cause *cause)
{
	const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);

	return str_after(cause->id.name, "migration/") && waker && irq_is_local_timer(waker->name);
}

/* A shell loop and its children are one suspect, for which the first of their causes stands. */
static void classify_process_tree(struct candidates *all, const struct cause_parent *parent)
{
	struct process_tree tree = { 0 };

	for (const struct cause *before = all->cpu->causes.causes; before < all->cause; before++)
		if (process_tree_has(parent, before))
			return;
	process_tree_add(&tree, parent, all->cpu);
	classify(all, rule_thread, parent->ids.host_tid, parent->name,
		 (struct share){ tree.count, tree.total_ns, tree.max_ns });
}

static void classify_thread(struct candidates *all, struct share whole)
{
	const struct cause *cause = all->cause;
	const char *name = cause->id.name, *irq = str_after(name, "irq/");
	const struct cause_parent *parent = process_tree_root(all->noise, cause);
	uint64_t number;

	if (cause->id.is_quietcore)
		classify(all, rule_quietcore, 0, "", whole);
	else if (cause->id.is_workload)
		classify(all, rule_workload_threads, 0, "", whole);
	else if (parent)
		classify_process_tree(all, parent);
	else if (str_after(name, "kworker/") && !is_impostor(all))
		classify(all, rule_kworker, str_after(name, "kworker/u") != NULL, "", whole);
	else if (is_lockup_watchdog(cause) && !is_impostor(all))
		classify(all, rule_timer, 0, "watchdog_timer_fn",
			 (struct share){ .total_ns = whole.total_ns, .max_ns = whole.max_ns });
	else if (str_after(name, "rcuc/") && !is_impostor(all))
		classify(all, rule_rcu, 0, "", whole);
	else if (irq && scan_u64(&irq, &number) && *irq == '-' && !is_impostor(all))
		classify(all, rule_device_irq, (int)number, "", whole);
	else
		classify(all, rule_thread, cause->id.task.host_tid ?: cause->id.task.pid, name,
			 whole);
}

static struct share share_of_function(const struct cause *cause,
				      const struct cause_detail *function)
{
	uint64_t max_ns = function->total_ns == cause->total_ns ? cause->max_ns : 0;

	return (struct share){ function->count, function->total_ns, max_ns, function };
}

static struct share share_without(struct share whole, struct share part)
{
	return (struct share){ .count = whole.count - MIN(whole.count, part.count),
			       .total_ns = whole.total_ns - MIN(whole.total_ns, part.total_ns) };
}

/* A timer interrupt or an IPI serves many functions, and each has its own remedy. */
static void classify_functions(struct candidates *all, struct share whole, draft_writer *advise)
{
	const struct cause *cause = all->cause;
	int number = advise == rule_ipi && str_equal(cause->id.name, "reschedule");
	struct share rest = whole;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation != RELATION_FUNCTION)
			continue;

		enum kernel_function_purpose purpose = kernel_function_purpose(detail->name);
		struct share part = share_of_function(cause, detail);
		if (purpose == PURPOSE_TICK)
			classify(all, rule_tick, 0, "", part);
		else if (purpose == PURPOSE_TLB)
			classify(all, rule_tlb, 0, "", part);
		else if (purpose == PURPOSE_RPS)
			classify(all, rule_softirq, 0, "NET_RX",
				 (struct share){ .total_ns = part.total_ns });
		else
			classify(all, advise, number, detail->name, part);
		rest = share_without(rest, part);
	}
	if (rest.count)
		classify(all, advise, number, "", rest);
}

/* The kernel's own periodic timers are pinned, so the softirq's remedy would miss them. */
static void classify_softirq(struct candidates *all, struct share rest)
{
	const struct cause *cause = all->cause;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		enum kernel_function_purpose purpose = kernel_function_purpose(detail->name);

		if (detail->relation != RELATION_FUNCTION ||
		    (purpose != PURPOSE_CLOCK_WATCHDOG && purpose != PURPOSE_MACHINE_CHECK))
			continue;

		struct share part = share_of_function(cause, detail);
		classify(all, rule_timer, 0, detail->name, part);
		rest = share_without(rest, part);
	}
	if (rest.count)
		classify(all, rule_softirq, 0, cause->id.name, rest);
}

static void classify_cause(struct candidates *all)
{
	const struct cause_id *id = &all->cause->id;
	struct share whole = { all->cause->count, all->cause->total_ns, all->cause->max_ns };

	switch (id->kind) {
	case CAUSE_THREAD:
		classify_thread(all, whole);
		break;
	case CAUSE_IRQ:
		if (irq_is_local_timer(id->name) && !all->cause->detail_count)
			classify(all, rule_tick, true, "", whole);
		else if (irq_is_local_timer(id->name))
			classify_functions(all, whole, rule_timer);
		else if (id->is_device)
			classify(all, rule_device_irq, id->irq, "", whole);
		else
			classify(all, rule_cpu_interrupt, 0, id->name, whole);
		break;
	case CAUSE_IPI:
		classify_functions(all, whole, rule_ipi);
		break;
	case CAUSE_SOFTIRQ:
		if (str_equal(id->name, "RCU"))
			classify(all, rule_rcu, 0, "", whole);
		else
			classify_softirq(all, whole);
		break;
	case CAUSE_NMI:
		classify(all, rule_nmi, 0, "", whole);
		break;
	case CAUSE_THROTTLE:
		classify(all, rule_throttle, 0, "", whole);
		break;
	case CAUSE_UNEXPLAINED:
		classify(all, noise_cpu_is_passive(all->cpu) ? rule_slow_wakeup : rule_unexplained,
			 0, "", whole);
		break;
	case CAUSE_OTHER:
		if (id->is_workload)
			classify(all, rule_workload_threads, 0, "", whole);
		break;
	default:
		break;
	}
}

/* On a busy CPU a quota's time goes to whoever ran, who is then not the root of it. */
static void classify_quota(struct candidates *all, const struct noise_result *noise,
			   const struct cpuset *cpus)
{
	struct candidate *quota = candidates_get(all, rule_throttle, 0, "");
	double threads_ns = 0;

	if (!quota)
		return;
	quota->matters = true;
	quota->cpus = cpuset_union(&quota->cpus, cpus);
	FOR_EACH(candidate, all->candidates, all->count)
		threads_ns += candidate->advise == rule_thread ? candidate->weight_ns : 0;

	double hidden_ns =
		MIN((double)(noise->throttled_ns - MIN(noise->throttled_ns, quota->total_ns)),
		    threads_ns);
	quota->weight_ns += hidden_ns;
	FOR_EACH(candidate, all->candidates, hidden_ns > 0 ? all->count : 0)
		if (candidate->advise == rule_thread)
			candidate->weight_ns *= 1 - hidden_ns / threads_ns;
}

void candidates_gather(struct candidates *all, const struct noise_result *noise,
		       const struct cpuset *cpus)
{
	struct cpuset measured = { 0 };

	all->noise = noise;
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!noise_cpu_measured(cpu) || !cpuset_has(cpus, cpu->cpu))
			continue;
		/* Others in its cgroup may be the ones that were held back. */
		if (!noise_cpu_is_passive(cpu) || cpu->max_ns >= NS_PER_MS)
			cpuset_add(&measured, cpu->cpu);
		all->cpu = cpu;
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
			all->cause = cause;
			classify_cause(all);
		}
		candidates_gather_fair_server(all);
	}
	if (noise->throttled_ns && !cpuset_is_empty(&measured))
		classify_quota(all, noise, &measured);
}
