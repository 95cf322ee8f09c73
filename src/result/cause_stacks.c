/* Moves time from the stacks at sleep to those at work, and sorts the stacks. */

#include "result/cause_stacks.h"

#include <string.h>

#include "base/duration.h"

/*
 * A sample stands for one tick on average, and the slowest tick takes 10 ms. Twice that allows for
 * chance. More time than that belongs to runs that are in step with the tick and evade it.
 */
#define SAMPLE_WORTH_LIMIT_NS (20 * NS_PER_MS)

static int section_of(const struct cause_stack *stack)
{
	return stack->relation == RELATION_FUNCTION ? stack->is_at_sleep : 2;
}

static int compare_stacks(const void *left, const void *right)
{
	const struct cause_stack *a = left, *b = right;

	if (section_of(a) != section_of(b))
		return COMPARE(section_of(a), section_of(b));
	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	if (a->relation != b->relation)
		return COMPARE(a->relation, b->relation);
	return a->id != b->id ? COMPARE(a->id, b->id) : strcmp(a->origin, b->origin);
}

void cause_stacks_sort(struct cause *cause)
{
	ARRAY_SORT(cause->stacks, cause->stack_count, compare_stacks);
}

/*
 * Returns `part` / `*whole` of `*ns`, and takes the part out of both. The last part gets all that
 * is left, so rounding loses nothing.
 */
static uint64_t take_share(uint64_t *ns, uint64_t part, uint64_t *whole)
{
	uint64_t share_ns = *whole ? (uint64_t)((unsigned __int128)*ns * part / *whole) : 0;

	*ns -= share_ns;
	*whole -= part;
	return share_ns;
}

/* A run with several samples was sure to be sampled, so it says nothing of the shorter ones. */
static void share_among_samples(struct cause *cause)
{
	uint64_t asleep_ns = 0, lone_count = 0;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		asleep_ns += stack->is_at_sleep ? stack->total_ns : 0;
		lone_count += stack->lone_count;
	}

	uint64_t taken_ns = MIN(asleep_ns, lone_count * SAMPLE_WORTH_LIMIT_NS);
	uint64_t given_ns = taken_ns;
	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		if (stack->is_at_sleep)
			stack->total_ns -= take_share(&taken_ns, stack->total_ns, &asleep_ns);
		else
			stack->total_ns += take_share(&given_ns, stack->lone_count, &lone_count);
		stack->lone_count = 0;
	}
}

/* The source takes the stack of only some sleeps, and those stand for the others too. */
static void share_among_sleeps(struct cause *cause)
{
	struct cause_stack *stackless =
		cause_find_stack(cause, &(struct cause_stack){ .is_at_sleep = true });
	uint64_t known_ns = 0;

	if (!stackless)
		return;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		known_ns += stack->is_at_sleep && stack->id ? stack->total_ns : 0;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->is_at_sleep && stack->id)
			stack->total_ns +=
				take_share(&stackless->total_ns, stack->total_ns, &known_ns);
}

void cause_stacks_share_sleeps(struct cause *cause)
{
	share_among_samples(cause);
	share_among_sleeps(cause);
}
