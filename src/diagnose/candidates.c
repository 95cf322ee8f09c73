#include "diagnose/candidates.h"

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

struct suspect *suspects_get(struct suspects *all, advise_fn *advise, int number, const char *name)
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
					  ? suspects_get(all, advise, number, name)
					  : NULL;

	if (!suspect)
		return;
	if (!suspect->cause || share.total_ns > suspect->largest_ns) {
		suspect->cause = all->cause;
		suspect->function = share.function;
		suspect->largest_ns = share.total_ns;
	}
	/* The longest run may be in a share that does not know its own. */
	if (share.max_ns && (suspect->max_ns || !suspect->total_ns))
		suspect->max_ns = MAX(suspect->max_ns, share.max_ns);
	else
		suspect->max_ns = 0;
	cpuset_add(&suspect->cpus, all->cpu->cpu);
	suspect->count += share.count;
	suspect->total_ns += share.total_ns;
	suspect->weight_ns += (double)share.total_ns;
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

/* Its timer hands a part of the work to the migration thread. */
static bool is_lockup_watchdog(const struct cause *cause)
{
	const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);

	return str_after(cause->id.name, "migration/") && waker && irq_is_local_timer(waker->name);
}

/* A shell loop and its children are one suspect, for which the first of their causes stands. */
static void accuse_family(struct suspects *all, const struct cause_parent *parent)
{
	struct family family = { 0 };

	for (const struct cause *before = all->cpu->causes.causes; before < all->cause; before++)
		if (family_has(parent, before))
			return;
	family_add(&family, parent, all->cpu);
	accuse(all, advise_thread, parent->ids.host_tid, parent->name,
	       (struct share){ family.count, family.total_ns, family.max_ns });
}

static void accuse_thread(struct suspects *all, struct share whole)
{
	const struct cause *cause = all->cause;
	const char *name = cause->id.name, *irq = str_after(name, "irq/");
	const struct cause_parent *parent = family_head(all->noise, cause);
	uint64_t number;

	if (cause->id.is_self)
		accuse(all, advise_self, 0, "", whole);
	else if (cause->id.is_own)
		accuse(all, advise_own, 0, "", whole);
	else if (parent)
		accuse_family(all, parent);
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
		accuse(all, advise_thread, cause->id.task.host_tid ?: cause->id.task.pid, name,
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
static void accuse_functions(struct suspects *all, struct share whole, advise_fn *advise)
{
	const struct cause *cause = all->cause;
	int number = advise == advise_ipi && str_equal(cause->id.name, "reschedule");
	struct share rest = whole;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation != RELATION_FUNCTION)
			continue;

		enum function_purpose purpose = function_purpose(detail->name);
		struct share part = share_of_function(cause, detail);
		if (purpose == PURPOSE_TICK)
			accuse(all, advise_tick, 0, "", part);
		else if (purpose == PURPOSE_TLB)
			accuse(all, advise_tlb, 0, "", part);
		else if (purpose == PURPOSE_RPS)
			accuse(all, advise_softirq, 0, "NET_RX",
			       (struct share){ .total_ns = part.total_ns });
		else
			accuse(all, advise, number, detail->name, part);
		rest = share_without(rest, part);
	}
	if (rest.count)
		accuse(all, advise, number, "", rest);
}

/* The kernel's own periodic timers are pinned, so the softirq's remedy would miss them. */
static void accuse_softirq(struct suspects *all, struct share rest)
{
	const struct cause *cause = all->cause;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		enum function_purpose purpose = function_purpose(detail->name);

		if (detail->relation != RELATION_FUNCTION ||
		    (purpose != PURPOSE_CLOCK_WATCHDOG && purpose != PURPOSE_MACHINE_CHECK))
			continue;

		struct share part = share_of_function(cause, detail);
		accuse(all, advise_timer, 0, detail->name, part);
		rest = share_without(rest, part);
	}
	if (rest.count)
		accuse(all, advise_softirq, 0, cause->id.name, rest);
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
		if (irq_is_local_timer(id->name) && !all->cause->detail_count)
			accuse(all, advise_tick, true, "", whole);
		else if (irq_is_local_timer(id->name))
			accuse_functions(all, whole, advise_timer);
		else if (id->is_device)
			accuse(all, advise_device, id->irq, "", whole);
		else
			accuse(all, advise_cpu_interrupt, 0, id->name, whole);
		break;
	case CAUSE_IPI:
		accuse_functions(all, whole, advise_ipi);
		break;
	case CAUSE_SOFTIRQ:
		if (str_equal(id->name, "RCU"))
			accuse(all, advise_rcu, 0, "", whole);
		else
			accuse_softirq(all, whole);
		break;
	case CAUSE_NMI:
		accuse(all, advise_nmi, 0, "", whole);
		break;
	case CAUSE_THROTTLE:
		accuse(all, advise_throttle, 0, "", whole);
		break;
	case CAUSE_UNEXPLAINED:
		accuse(all,
		       noise_cpu_is_passive(all->cpu) ? advise_slow_waking : advise_unexplained, 0,
		       "", whole);
		break;
	case CAUSE_OTHER:
		if (id->is_own)
			accuse(all, advise_own, 0, "", whole);
		break;
	default:
		break;
	}
}

/* On a busy CPU a quota's time goes to whoever ran, who is then not the root of it. */
static void accuse_quota(struct suspects *all, const struct noise_result *noise,
			 const struct cpuset *cpus)
{
	struct suspect *quota = suspects_get(all, advise_throttle, 0, "");
	double threads_ns = 0;

	if (!quota)
		return;
	quota->matters = true;
	quota->cpus = cpuset_union(&quota->cpus, cpus);
	FOR_EACH(suspect, all->suspects, all->count)
		threads_ns += suspect->advise == advise_thread ? suspect->weight_ns : 0;

	double hidden_ns =
		MIN((double)(noise->throttled_ns - MIN(noise->throttled_ns, quota->total_ns)),
		    threads_ns);
	quota->weight_ns += hidden_ns;
	FOR_EACH(suspect, all->suspects, hidden_ns > 0 ? all->count : 0)
		if (suspect->advise == advise_thread)
			suspect->weight_ns *= 1 - hidden_ns / threads_ns;
}

void suspects_gather(struct suspects *all, const struct noise_result *noise,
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
			accuse_cause(all);
		}
		suspects_gather_fair_server(all);
	}
	if (noise->throttled_ns && !cpuset_is_empty(&measured))
		accuse_quota(all, noise, &measured);
}
