/* Walks the causes and the gaps of a result, and replaces the ids of their stacks. */

#include "result/stack_names.h"

#include "base/hash.h"
#include "result/cause_stacks.h"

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
	/* These come last, for noise_result_drop_gaps. */
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (list_gaps(&listing, cpu->gaps, cpu->gap_count) < 0)
			return -ENOMEM;
	return 0;
}
