/* Replaces the candidates of one owner by a candidate for all of its threads. */

#include "diagnose/owner_merge.h"

#include "diagnose/owner_plan.h"
#include "result/process_tree.h"

static bool is_of(const struct candidate *candidate, const struct owner *owner)
{
	return candidate->key.rule == RULE_THREAD && !candidate->is_whole_owner &&
	       owner_equal(&candidate->cause->owner, owner);
}

/* A child goes with its parent's candidate, whether or not its own cgroup was seen. */
static bool is_in_sum(const struct candidate_list *list, const struct noise_result *noise,
		      const struct cause *cause, const struct owner *owner)
{
	if (cause->id.kind != CAUSE_THREAD)
		return false;

	const struct cause_parent *parent = process_tree_root(noise, cause);
	FOR_EACH(candidate, list->candidates, list->count)
		if (parent && candidate->key.rule == RULE_THREAD &&
		    candidate->key.tid == parent->ids.host_tid)
			return is_of(candidate, owner);
	return owner_equal(&cause->owner, owner);
}

/* The sums are taken from the causes, because a small thread has no candidate. */
static void add_causes(struct candidate *whole, const struct candidate_list *list,
		       const struct noise_result *noise)
{
	const struct owner *owner = whole->key.owner;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!cpuset_has(&whole->cpus, cpu->cpu))
			continue;
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
			if (!is_in_sum(list, noise, cause, owner))
				continue;
			whole->count += cause->count;
			whole->total_ns += cause->total_ns;
			whole->over_limit_ns += cause->over_limit_ns;
			whole->max_ns = MAX(whole->max_ns, cause->max_ns);
			if (owner_is_known(&cause->owner) &&
			    cause->total_ns > whole->cause->total_ns)
				whole->cause = cause;
		}
	}
	whole->weight_ns = (double)whole->total_ns;
}

/* Each part of a virtual machine is pinned by a command of its own. */
static bool has_one_remedy(const struct diagnose_context *context, const struct candidate *whole)
{
	struct owner_plan plan = owner_plan_make(context, whole, 0);

	return plan.outcome == OWNER_PLAN_MANAGED ||
	       (plan.outcome == OWNER_PLAN_CONFINE && plan.parsed.manager != OWNER_LIBVIRT);
}

static void merge_at(struct candidate_list *list, size_t index,
		     const struct diagnose_context *context)
{
	const struct cause *first = list->candidates[index].cause;
	const struct owner *owner = &first->owner;
	struct candidate whole = { .key = { RULE_THREAD, .owner = owner },
				   .matters = true,
				   .cause = first,
				   .is_whole_owner = true };
	size_t parts = 0;

	FOR_EACH(candidate, list->candidates, list->count) {
		if (!is_of(candidate, owner))
			continue;
		/* This owner has been looked at already. */
		if (candidate < &list->candidates[index])
			return;
		whole.cpus = cpuset_union(&whole.cpus, &candidate->cpus);
		parts++;
	}
	if (parts < 2 || !has_one_remedy(context, &whole))
		return;
	add_causes(&whole, list, context->noise);
	list->candidates[index] = whole;
	for (size_t i = list->count - 1; i > index; i--)
		if (is_of(&list->candidates[i], owner))
			list->candidates[i] = list->candidates[--list->count];
}

void owner_merge_candidates(struct candidate_list *list, const struct diagnose_context *context)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct candidate *candidate = &list->candidates[i];

		if (candidate->key.rule == RULE_THREAD && owner_is_known(&candidate->cause->owner))
			merge_at(list, i, context);
	}
}
