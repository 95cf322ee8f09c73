/*
 * The remedy for whoever arms a timer, raises a softirq or queues work. An origin is only a name,
 * so the causes and watched threads of that name tell what it is, and whether it may be moved.
 */

#include "diagnose/rules/advise.h"
#include "host/irq.h"

/* What has an origin's name on the candidate's CPUs. */
struct namesakes {
	const struct cause_id *handler;
	bool has_workload, has_quietcore, has_other_thread;
};

static void add_namesake(struct namesakes *found, const struct cause_id *id)
{
	if (id->kind == CAUSE_IRQ || id->kind == CAUSE_IPI || id->kind == CAUSE_SOFTIRQ)
		found->handler = found->handler ? found->handler : id;
	else if (id->is_workload)
		found->has_workload = true;
	else if (id->is_quietcore)
		found->has_quietcore = true;
	else if (id->kind == CAUSE_THREAD)
		found->has_other_thread = true;
}

static struct namesakes find_namesakes(const struct draft *draft, const char *name)
{
	const struct noise_result *noise = draft->context->noise;
	struct namesakes found = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!cpuset_has(&draft->candidate->cpus, cpu->cpu))
			continue;
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (str_equal(cause->id.name, name))
				add_namesake(&found, &cause->id);
	}
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		found.has_workload |= str_equal(thread->name, name);
	return found;
}

/* These act on behalf of others, on the CPU that the kernel chooses for them. */
static bool is_part_of_kernel(const char *name)
{
	static const char *const prefixes[] = { "kworker/", "ksoftirqd/", "ktimers/", "migration/",
						"rcuc/" };

	FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes))
		if (str_after(name, *prefix))
			return true;
	return str_equal(name, "idle");
}

static void advise_kernel(struct draft *draft, const char *name)
{
	if (str_after(name, "kworker/u")) {
		draft_remedy(draft, "Most of it comes from an unbound workqueue.");
		advise_unbound_work(draft);
		return;
	}
	draft_remedy(
		draft,
		"Most of it comes from %s, which is a part of the kernel that you cannot move. "
		"It acts for other threads and IRQs, so follow the remedies for those.",
		name);
}

static void advise_handler(struct draft *draft, const struct cause_id *id)
{
	if (id->kind == CAUSE_IPI) {
		draft_remedy(
			draft,
			"Most of it is handed over by another CPU, with an IPI. The kernel does "
			"that to finish disk I/O on the CPU that submitted it, and to steer "
			"packets. Submit the I/O from other CPUs, or change the steering.");
	} else if (id->kind == CAUSE_IRQ && id->is_device) {
		draft_remedy(draft, "Most of it follows IRQ %d (%s).", id->irq, id->name);
		advise_device_irq(draft, id->irq, id->name);
	} else {
		advise_kernel(draft, id->name);
	}
}

static bool advise_thread(struct draft *draft, const char *name, const struct namesakes *found)
{
	/* If threads of several sorts have the name, nobody can tell which is meant. */
	if (found->has_workload + found->has_quietcore + found->has_other_thread != 1)
		return false;
	if (found->has_workload)
		draft_remedy(draft,
			     "Most of it comes from the workload's own thread \"%s\", so nothing "
			     "needs to be moved. Only a change to the program avoids it.",
			     name);
	else if (found->has_quietcore)
		draft_remedy(draft, "Most of it comes from quietcore itself, and ends with the "
				    "measurement. To avoid it, leave one CPU out of -c.");
	else
		draft_remedy(draft,
			     "Most of it comes from thread \"%s\". Keep that thread off %s, unless "
			     "it is part of your workload.",
			     name, draft->where.text);
	return true;
}

bool advise_origin(struct draft *draft, const struct cause_detail *origin)
{
	if (!origin || origin->total_ns <= draft->candidate->largest_ns / 2)
		return false;

	struct namesakes found = find_namesakes(draft, origin->name);
	if (irq_is_local_timer(origin->name))
		draft_remedy(draft, "Most of it comes from the CPU's own timer interrupt, which "
				    "cannot be moved.");
	else if (is_part_of_kernel(origin->name))
		advise_kernel(draft, origin->name);
	else if (found.handler)
		advise_handler(draft, found.handler);
	else
		return advise_thread(draft, origin->name, &found);
	return true;
}
