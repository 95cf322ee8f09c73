/* Walks the causes and the gaps of a result, and replaces the ids of their stacks. */

#include "result/stack_names.h"

#include "base/hash.h"
#include "result/cause_stacks.h"
#include "result/stall_names.h"

static uint32_t keep(const struct stack_names_source *source, uint64_t id)
{
	return id ? source->keep(source->context, (uint32_t)id) : 0;
}

void stack_names_keep_gap(struct noise_gap *gap, const struct stack_names_source *source)
{
	FOR_EACH(link, gap->chain, gap->chain_count) {
		link->stack = keep(source, link->stack);
		link->origin_stack = keep(source, link->origin_stack);
	}
}

void stack_names_keep_stall(struct stall *stall, const struct stack_names_source *source)
{
	FOR_EACH(link, stall->chain, stall->chain_count) {
		link->stack = keep(source, link->stack);
		link->other_stack = keep(source, link->other_stack);
	}
}

/* Sums the stacks of a group for which `is_same` holds, and drops those without an id. */
static void merge_group_stacks(struct stall_group *group,
			       bool (*is_same)(const struct cause_stack *,
					       const struct cause_stack *))
{
	size_t kept = 0;

	FOR_EACH(stack, group->stacks, group->stack_count) {
		struct cause_stack *same = NULL;

		FOR_EACH(earlier, group->stacks, kept)
			if (earlier->relation == stack->relation && is_same(earlier, stack))
				same = earlier;
		if (same) {
			same->count += stack->count;
			same->total_ns += stack->total_ns;
		}
		if (same || !stack->id)
			frames_free(&stack->frames);
		else
			group->stacks[kept++] = *stack;
	}
	group->stack_count = kept;
}

static bool has_same_id(const struct cause_stack *a, const struct cause_stack *b)
{
	return a->id == b->id;
}

static bool has_same_frames(const struct cause_stack *a, const struct cause_stack *b)
{
	return frames_equal(&a->frames, &b->frames);
}

void stack_names_keep_stalls(struct stall_summary *summary, const struct stack_names_source *source)
{
	FOR_EACH(stall, summary->worst, summary->worst_count)
		stack_names_keep_stall(stall, source);
	FOR_EACH(group, summary->groups, summary->group_count) {
		group->longest.stack = keep(source, group->longest.stack);
		group->longest.other_stack = keep(source, group->longest.other_stack);
		FOR_EACH(stack, group->stacks, group->stack_count)
			stack->id = keep(source, stack->id);
		merge_group_stacks(group, has_same_id);
	}
}

static void keep_cause(struct cause *cause, const struct stack_names_source *source)
{
	bool has_changed = false;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		uint32_t id = keep(source, stack->id);

		has_changed |= id != stack->id;
		stack->id = id;
	}
	if (has_changed)
		cause_merge_stacks(cause);
}

void stack_names_keep(struct noise_result *result, const struct stack_names_source *source)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		FOR_EACH(gap, cpu->gaps, cpu->gap_count)
			stack_names_keep_gap(gap, source);
		FOR_EACH(gap, cpu->worst, cpu->worst_count)
			stack_names_keep_gap(gap, source);
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			keep_cause(cause, source);
	}
	stack_names_keep_stall(&result->workload.spike, source);
	FOR_EACH(thread, result->workload.threads, result->workload.thread_count)
		stack_names_keep_stalls(&thread->stalls, source);
}

/* Gives a stack the id of an earlier one with the same frames, or 0 if it has none. */
static void unify_id(const struct cause *cause, struct cause_stack *stack)
{
	if (!stack->frames.count)
		stack->id = 0;
	FOR_EACH(earlier, cause->stacks, stack - cause->stacks)
		if (frames_equal(&earlier->frames, &stack->frames))
			stack->id = earlier->id;
}

static int resolve_cause(struct cause *cause, const struct stack_names_source *source)
{
	size_t kept = 0;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		if (stack->id && source->frames(source->context, stack->id, &stack->frames) < 0)
			return -ENOMEM;
		unify_id(cause, stack);
	}
	cause_merge_stacks(cause);
	cause_stacks_share_sleeps(cause);
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->frames.count && stack->total_ns)
			cause->stacks[kept++] = *stack;
		else
			frames_free(&stack->frames);
	cause->stack_count = kept;
	cause_stacks_sort(cause);
	return 0;
}

/* Where an id's frames are in `gap_stacks`. */
struct place {
	uint64_t id, position;
	UT_hash_handle hh;
};

struct listing {
	struct noise_result *result;
	const struct stack_names_source *source;
	struct place *places;
};

static void listing_free(struct listing *listing)
{
	struct place *place = listing->places;

	HASH_CLEAR(hh, listing->places);
	while (place) {
		struct place *next = place->hh.next;

		free(place);
		place = next;
	}
}

/* Adds the frames of a place's id to `gap_stacks`, unless it has none. */
static int list_frames(struct listing *listing, struct place *place)
{
	struct noise_result *result = listing->result;
	struct frames frames = { 0 };

	if (listing->source->frames(listing->source->context, (uint32_t)place->id, &frames) < 0)
		return -ENOMEM;
	if (!frames.count)
		return 0;

	struct frames *slot = ARRAY_PUSH(result->gap_stacks, result->gap_stack_count);
	if (!slot) {
		frames_free(&frames);
		return -ENOMEM;
	}
	*slot = frames;
	place->position = result->gap_stack_count;
	return 0;
}

/* Replaces an id by its position. */
static int list_stack(struct listing *listing, uint64_t *stack)
{
	struct place *place;

	if (!*stack)
		return 0;
	HASH_FIND(hh, listing->places, stack, sizeof(*stack), place);
	if (place) {
		*stack = place->position;
		return 0;
	}
	place = calloc(1, sizeof(*place));
	if (!place)
		return -ENOMEM;
	place->id = *stack;
	HASH_ADD(hh, listing->places, id, sizeof(place->id), place);
	if (!HASH_WAS_ADDED(place)) {
		free(place);
		return -ENOMEM;
	}

	int rc = list_frames(listing, place);
	*stack = place->position;
	return rc;
}

static int list_gaps(struct listing *listing, struct noise_gap *gaps, size_t count)
{
	FOR_EACH(gap, gaps, count)
		FOR_EACH(link, gap->chain, gap->chain_count) {
			if (list_stack(listing, &link->stack) < 0 ||
			    list_stack(listing, &link->origin_stack) < 0)
				return -ENOMEM;
			link->is_at_sleep &= link->stack != 0;
		}
	return 0;
}

static int list_stall(struct listing *listing, struct stall *stall)
{
	FOR_EACH(link, stall->chain, stall->chain_count) {
		if (list_stack(listing, &link->stack) < 0 ||
		    list_stack(listing, &link->other_stack) < 0)
			return -ENOMEM;
		stall_names_refine(link, noise_result_gap_stack(listing->result, link->stack));
	}
	if (stall->chain_count)
		stall->reason = stall->chain->reason;
	return 0;
}

/* The victim's stacks come first, and each kind by time. */
static int compare_group_stacks(const void *left, const void *right)
{
	const struct cause_stack *a = left, *b = right;

	return COMPARE(a->relation, b->relation) ?: COMPARE(b->total_ns, a->total_ns);
}

static int resolve_group(struct listing *listing, struct stall_group *group)
{
	const struct stack_names_source *source = listing->source;
	struct stall_link *longest = &group->longest;

	FOR_EACH(stack, group->stacks, group->stack_count) {
		if (source->frames(source->context, stack->id, &stack->frames) < 0)
			return -ENOMEM;
		stack->id = stack->frames.count ? stack->id : 0;
	}
	merge_group_stacks(group, has_same_frames);
	ARRAY_SORT(group->stacks, group->stack_count, compare_group_stacks);
	if (list_stack(listing, &longest->stack) < 0 ||
	    list_stack(listing, &longest->other_stack) < 0)
		return -ENOMEM;
	stall_names_refine(longest, noise_result_gap_stack(listing->result, longest->stack));
	return 0;
}

static int resolve_workload(struct listing *listing, struct noise_workload *workload)
{
	FOR_EACH(thread, workload->threads, workload->thread_count) {
		FOR_EACH(stall, thread->stalls.worst, thread->stalls.worst_count)
			if (list_stall(listing, stall) < 0)
				return -ENOMEM;
		FOR_EACH(group, thread->stalls.groups, thread->stalls.group_count)
			if (resolve_group(listing, group) < 0)
				return -ENOMEM;
	}
	return list_stall(listing, &workload->spike);
}

int stack_names_resolve(struct noise_result *result, const struct stack_names_source *source)
{
	__attribute__((cleanup(listing_free))) struct listing listing = { result, source };

	stack_names_keep(result, source);
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (resolve_cause(cause, source) < 0)
				return -ENOMEM;
		if (list_gaps(&listing, cpu->worst, cpu->worst_count) < 0)
			return -ENOMEM;
	}
	if (resolve_workload(&listing, &result->workload) < 0)
		return -ENOMEM;
	/* These come last, for noise_result_drop_gaps. */
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (list_gaps(&listing, cpu->gaps, cpu->gap_count) < 0)
			return -ENOMEM;
	return 0;
}
