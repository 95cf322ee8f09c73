/* Decides which rule gets each cause, and splits a cause whose functions need different rules. */

#include "diagnose/classify.h"

#include "diagnose/owner_merge.h"
#include "diagnose/rules/rules.h"
#include "host/irq.h"
#include "result/cause_groups.h"
#include "result/kernel_functions.h"
#include "result/process_tree.h"

/* A cause matters if it has this part of its CPU's noise, or of its CPU's longest gap. */
#define MATTERS_OF_NOISE 0.02
#define MATTERS_OF_WORST 0.25

/* The cause that is being classified. */
struct classifier {
	struct candidate_list *list;
	const struct diagnose_context *context;
	const struct noise_cpu *cpu;
	const struct cause *cause;
};

/* All of a cause, or the part of it that one function took. */
struct share {
	uint64_t count, total_ns;
	uint64_t max_ns; /* 0 if it is not known */
	const struct cause_detail *function;
	uint64_t over_limit_ns;
};

static struct candidate_key key_of(enum rule_id rule)
{
	return (struct candidate_key){ .rule = rule };
}

static struct candidate_key named_key(enum rule_id rule, const char *name)
{
	struct candidate_key key = { .rule = rule };

	STR_COPY(key.name, name);
	return key;
}

static struct candidate_key thread_key(pid_t tid, const char *name)
{
	struct candidate_key key = named_key(RULE_THREAD, name);

	key.tid = tid;
	return key;
}

/* The names in such a sum may differ from CPU to CPU, so they are no part of the key. */
static struct candidate_key owner_key(const struct owner *owner)
{
	return (struct candidate_key){ .rule = RULE_THREAD, .owner = owner };
}

static struct candidate_key irq_key(int irq)
{
	return (struct candidate_key){ .rule = RULE_DEVICE_IRQ, .irq = irq };
}

static int add_share(const struct classifier *classifier, struct candidate_key key,
		     struct share share)
{
	const struct noise_cpu *cpu = classifier->cpu;
	bool matters = share.over_limit_ns ||
		       (double)share.total_ns >= MATTERS_OF_NOISE * (double)cpu->noise_ns ||
		       (double)share.max_ns >= MATTERS_OF_WORST * (double)cpu->max_ns;

	/* A thread is kept only for the CPUs where it matters, so that the list stays short. */
	if (!share.total_ns || (!matters && key.rule == RULE_THREAD))
		return 0;

	struct candidate *candidate = candidate_list_get(classifier->list, key);
	if (!candidate)
		return -ENOMEM;
	if (!candidate->cause || share.total_ns > candidate->largest_ns) {
		candidate->cause = classifier->cause;
		candidate->function = share.function;
		candidate->largest_ns = share.total_ns;
	}
	/* The longest run is known only if every share knows its own. */
	if (share.max_ns && (candidate->max_ns || !candidate->total_ns))
		candidate->max_ns = MAX(candidate->max_ns, share.max_ns);
	else
		candidate->max_ns = 0;
	cpuset_add(&candidate->cpus, cpu->cpu);
	candidate->count += share.count;
	candidate->total_ns += share.total_ns;
	/* What counts for wake-ups is the worst one, and not their sum. */
	if (noise_cpu_times_wakeups(cpu))
		candidate->weight_ns =
			MAX(candidate->weight_ns,
			    (double)(share.max_ns ?: share.total_ns / MAX(share.count, 1)));
	else
		candidate->weight_ns += (double)share.total_ns;
	candidate->over_limit_ns += share.over_limit_ns;
	candidate->matters |= matters;
	candidate->was_steered |=
		key.rule == RULE_SOFTIRQ && classifier->cause->id.kind == CAUSE_IPI;
	return 0;
}

/* Any user can name a thread "kworker/0:0". If it cannot be read, only an owner gives it away. */
static bool is_user_thread(const struct classifier *classifier)
{
	struct task task;

	if (diagnose_read_task(classifier->context, &classifier->cause->id.task, &task))
		return !task.is_kernel;
	return owner_is_known(&classifier->cause->owner);
}

/* The watchdog's timer hands a part of its work to the migration thread. */
static bool is_lockup_watchdog(const struct cause *cause)
{
	const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);

	return str_after(cause->id.name, "migration/") && waker && irq_is_local_timer(waker->name);
}

/* A shell loop and its children are one candidate, which is added with the first of them. */
static int classify_process_tree(const struct classifier *classifier,
				 const struct cause_parent *parent)
{
	const struct noise_cpu *cpu = classifier->cpu;
	struct process_tree tree = { 0 };

	for (const struct cause *before = cpu->causes.causes; before < classifier->cause; before++)
		if (process_tree_has(parent, before))
			return 0;
	process_tree_add(&tree, parent, cpu);
	return add_share(classifier, thread_key(parent->ids.host_tid, parent->name),
			 (struct share){ tree.count, tree.total_ns, tree.max_ns,
					 .over_limit_ns = tree.over_limit_ns });
}

static int classify_thread(const struct classifier *classifier, struct share whole)
{
	const struct cause *cause = classifier->cause;
	const struct task_ids *ids = &cause->id.task;
	const char *name = cause->id.name, *after_irq = str_after(name, "irq/");
	const struct cause_parent *parent = process_tree_root(classifier->context->noise, cause);
	uint64_t irq;

	if (cause->id.is_quietcore)
		return add_share(classifier, key_of(RULE_QUIETCORE), whole);
	if (cause->id.is_workload)
		return add_share(classifier, key_of(RULE_WORKLOAD_THREADS), whole);
	if (parent)
		return classify_process_tree(classifier, parent);
	if (cause_is_owners_sum(cause) && !owner_starts_others(&cause->owner))
		return add_share(classifier, owner_key(&cause->owner), whole);
	if (str_after(name, "kworker/") && !is_user_thread(classifier)) {
		bool is_unbound = str_after(name, "kworker/u");

		return add_share(classifier,
				 key_of(is_unbound ? RULE_UNBOUND_KWORKER : RULE_KWORKER), whole);
	}
	if (is_lockup_watchdog(cause) && !is_user_thread(classifier)) {
		whole.count = 0; /* the finding counts the timer's interrupts */
		return add_share(classifier, named_key(RULE_TIMER, "watchdog_timer_fn"), whole);
	}
	if (str_after(name, "rcuc/") && !is_user_thread(classifier))
		return add_share(classifier, key_of(RULE_RCU), whole);
	if (after_irq && scan_u64(&after_irq, &irq) && *after_irq == '-' &&
	    !is_user_thread(classifier))
		return add_share(classifier, irq_key((int)irq), whole);

	struct candidate_key key = thread_key(ids->host_tid ? ids->host_tid : ids->pid, name);
	if (cause_is_owners_sum(cause))
		key.owner = &cause->owner;
	return add_share(classifier, key, whole);
}

static struct share share_of_function(const struct cause *cause,
				      const struct cause_detail *function)
{
	uint64_t max_ns = function->total_ns == cause->total_ns ? cause->max_ns : 0;

	/* Which function was in the long gaps is not known, so it takes most of the time to be
	 * blamed. */
	return (struct share){ function->count, function->total_ns, max_ns, function,
			       function->total_ns > cause->total_ns / 2 ? cause->over_limit_ns
									: 0 };
}

static struct share share_without(struct share whole, struct share part)
{
	return (struct share){ .count = whole.count - MIN(whole.count, part.count),
			       .total_ns = whole.total_ns - MIN(whole.total_ns, part.total_ns),
			       .over_limit_ns = whole.over_limit_ns -
						MIN(whole.over_limit_ns, part.over_limit_ns) };
}

/* A sleeping probe's own timer is no noise, but other threads' timers have the same callback. */
static bool is_probes_timer(const struct noise_cpu *cpu, struct share part)
{
	return noise_cpu_times_wakeups(cpu) && part.count < 2 * cpu->count &&
	       str_has_word("hrtimer_wakeup timerlat_irq posix_timer_fn it_real_fn",
			    part.function->name);
}

static int classify_function(const struct classifier *classifier, struct share part,
			     enum rule_id default_rule)
{
	if (is_probes_timer(classifier->cpu, part))
		return 0;
	switch (kernel_function_purpose(part.function->name)) {
	case PURPOSE_TICK:
		return add_share(classifier, key_of(RULE_TICK), part);
	case PURPOSE_TLB:
		return add_share(classifier, key_of(RULE_TLB), part);
	case PURPOSE_RPS:
		return add_share(classifier, named_key(RULE_SOFTIRQ, "NET_RX"),
				 (struct share){ .total_ns = part.total_ns });
	default:
		return add_share(classifier, named_key(default_rule, part.function->name), part);
	}
}

/* A timer interrupt or an IPI serves many functions, and each function has its own remedy. */
static int classify_functions(const struct classifier *classifier, struct share rest,
			      enum rule_id default_rule)
{
	const struct cause *cause = classifier->cause;

	FOR_EACH(detail, cause->details, cause->detail_count) {
		if (detail->relation != RELATION_FUNCTION)
			continue;

		struct share part = share_of_function(cause, detail);
		int rc = classify_function(classifier, part, default_rule);
		if (rc < 0)
			return rc;
		rest = share_without(rest, part);
	}
	if (!rest.count || (default_rule == RULE_TIMER && noise_cpu_times_wakeups(classifier->cpu)))
		return 0;
	return add_share(classifier, key_of(default_rule), rest);
}

static int classify_irq(const struct classifier *classifier, struct share whole)
{
	const struct cause_id *id = &classifier->cause->id;

	if (irq_is_local_timer(id->name) &&
	    !cause_top_detail(classifier->cause, RELATION_FUNCTION) &&
	    !noise_cpu_times_wakeups(classifier->cpu))
		return add_share(classifier, key_of(RULE_UNNAMED_TIMERS), whole);
	if (irq_is_local_timer(id->name))
		return classify_functions(classifier, whole, RULE_TIMER);
	if (id->is_device)
		return add_share(classifier, irq_key(id->irq), whole);
	return add_share(classifier, named_key(RULE_CPU_INTERRUPT, id->name), whole);
}

static int classify_softirq(const struct classifier *classifier, struct share rest)
{
	const struct cause *cause = classifier->cause;

	if (str_equal(cause->id.name, "RCU"))
		return add_share(classifier, key_of(RULE_RCU), rest);

	/* The kernel's own periodic timers are pinned, so the softirq's remedy would miss them. */
	FOR_EACH(detail, cause->details, cause->detail_count) {
		enum kernel_function_purpose purpose = kernel_function_purpose(detail->name);

		if (detail->relation != RELATION_FUNCTION ||
		    (purpose != PURPOSE_CLOCK_WATCHDOG && purpose != PURPOSE_MACHINE_CHECK))
			continue;

		struct share part = share_of_function(cause, detail);
		int rc = add_share(classifier, named_key(RULE_TIMER, detail->name), part);
		if (rc < 0)
			return rc;
		rest = share_without(rest, part);
	}
	if (!rest.count)
		return 0;
	return add_share(classifier, named_key(RULE_SOFTIRQ, cause->id.name), rest);
}

static int classify_cause(const struct classifier *classifier)
{
	const struct cause *cause = classifier->cause;
	struct share whole = { cause->count, cause->total_ns, cause->max_ns,
			       .over_limit_ns = cause->over_limit_ns };

	switch (cause->id.kind) {
	case CAUSE_THREAD:
		return classify_thread(classifier, whole);
	case CAUSE_IRQ:
		return classify_irq(classifier, whole);
	case CAUSE_IPI:
		if (str_equal(cause->id.name, "reschedule"))
			return classify_functions(classifier, whole, RULE_RESCHEDULE_IPI);
		return classify_functions(classifier, whole, RULE_IPI);
	case CAUSE_SOFTIRQ:
		return classify_softirq(classifier, whole);
	case CAUSE_NMI:
		return add_share(classifier, key_of(RULE_NMI), whole);
	case CAUSE_THROTTLE:
		return add_share(classifier, key_of(RULE_THROTTLE), whole);
	case CAUSE_UNEXPLAINED:
		if (noise_cpu_is_passive(classifier->cpu))
			return add_share(classifier, key_of(RULE_SLOW_WAKEUP), whole);
		return add_share(classifier, key_of(RULE_UNEXPLAINED), whole);
	case CAUSE_OTHER:
		if (cause->id.is_workload)
			return add_share(classifier, key_of(RULE_WORKLOAD_THREADS), whole);
		return 0;
	default:
		return 0;
	}
}

static int classify_cpu(struct candidate_list *list, const struct diagnose_context *context,
			const struct noise_cpu *cpu)
{
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		int rc = classify_cause(&(struct classifier){ list, context, cpu, cause });

		if (rc < 0)
			return rc;
	}
	return rule_find_fair_server(list, context, cpu);
}

/*
 * While a quota throttles the workload on a busy CPU, other threads run and are charged with the
 * time. The quota is the root cause, so that much weight moves from those threads to it.
 */
static int classify_quota(struct candidate_list *list, uint64_t throttled_ns,
			  const struct cpuset *cpus)
{
	struct candidate *quota = candidate_list_get(list, key_of(RULE_THROTTLE));
	double threads_ns = 0;

	if (!quota)
		return -ENOMEM;
	quota->matters = true;
	quota->cpus = cpuset_union(&quota->cpus, cpus);
	FOR_EACH(candidate, list->candidates, list->count)
		if (candidate->key.rule == RULE_THREAD)
			threads_ns += candidate->weight_ns;

	double hidden_ns =
		MIN((double)(throttled_ns - MIN(throttled_ns, quota->total_ns)), threads_ns);
	if (hidden_ns <= 0)
		return 0;
	quota->weight_ns += hidden_ns;
	FOR_EACH(candidate, list->candidates, list->count)
		if (candidate->key.rule == RULE_THREAD)
			candidate->weight_ns *= 1 - hidden_ns / threads_ns;
	return 0;
}

int classify_noise(struct candidate_list *list, const struct diagnose_context *context,
		   const struct cpuset *cpus)
{
	const struct noise_result *noise = context->noise;
	struct cpuset maybe_throttled = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!noise_cpu_measured(cpu) || !cpuset_has(cpus, cpu->cpu))
			continue;
		/* If a watched thread never waited long, the quota hit others in its cgroup. */
		if (!noise_cpu_is_passive(cpu) || cpu->max_ns >= NS_PER_MS)
			cpuset_add(&maybe_throttled, cpu->cpu);

		int rc = classify_cpu(list, context, cpu);
		if (rc < 0)
			return rc;
	}
	owner_merge_candidates(list, context);
	if (!noise->throttled_ns || cpuset_is_empty(&maybe_throttled))
		return 0;
	return classify_quota(list, noise->throttled_ns, &maybe_throttled);
}
