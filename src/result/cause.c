/* Adds to a cause's details and stacks, merges two causes, and frees them. */

#include "result/cause.h"

#include <search.h>

const char *const relation_names[RELATIONS + 1] = {
	[RELATION_FUNCTION] = "function", [RELATION_WOKEN_BY] = "woken_by",
	[RELATION_SENT_BY] = "sent_by",	  [RELATION_RAISED_BY] = "raised_by",
	[RELATION_ARMED_BY] = "armed_by", [RELATION_QUEUED_BY] = "queued_by",
	[RELATION_KEPT_BY] = "kept_by",	  [RELATION_DURING] = "during",
};

enum cause_relation cause_relation_of_origin(enum cause_kind kind)
{
	if (kind == CAUSE_THREAD)
		return RELATION_WOKEN_BY;
	if (kind == CAUSE_WAKEUP)
		return RELATION_DURING;
	return kind == CAUSE_SOFTIRQ ? RELATION_RAISED_BY : RELATION_SENT_BY;
}

/* Boyer and Moore's majority vote. */
static void vote_for_sender(struct cause_detail *known, const struct cause_detail *vote)
{
	if (!vote->sender_count)
		return;
	if (str_equal(known->sender, vote->sender)) {
		known->sender_count++;
		known->sender_lead++;
	} else if (known->sender_lead) {
		known->sender_lead--;
	} else {
		STR_COPY(known->sender, vote->sender);
		known->sender_count = known->sender_lead = 1;
	}
}

/*
 * Each relation has its own limit. A function and its origin are added in turns, so in one full
 * table they would push each other out before either could grow.
 */
void cause_add_detail(struct cause *cause, const struct cause_detail *detail)
{
	struct cause_detail *slot = NULL;
	size_t rivals = 0;

	FOR_EACH(known, cause->details, cause->detail_count) {
		if (known->relation == detail->relation && known->address == detail->address &&
		    str_equal(known->name, detail->name)) {
			known->count += detail->count;
			known->total_ns += detail->total_ns;
			vote_for_sender(known, detail);
			return;
		}
		if (known->relation != detail->relation)
			continue;
		rivals++;
		if (!slot || known->total_ns < slot->total_ns)
			slot = known;
	}
	if (rivals < CAUSE_DETAIL_LIMIT)
		slot = ARRAY_PUSH(cause->details, cause->detail_count);
	if (slot)
		*slot = *detail;
}

static bool is_own(const struct cause_stack *stack)
{
	return stack->relation == RELATION_FUNCTION;
}

static bool have_one_role(const struct cause_stack *a, const struct cause_stack *b)
{
	/* An IPI is charged before its function shows, and a sender's stack asks for only one. */
	return a->relation == b->relation && a->is_at_sleep == b->is_at_sleep &&
	       (a->address == b->address || a->relation == RELATION_SENT_BY) &&
	       str_equal(a->origin, b->origin);
}

static void sum_stacks(struct cause_stack *into, const struct cause_stack *from)
{
	into->count += from->count;
	into->lone_count += from->lone_count;
	into->total_ns += from->total_ns;
	if (!into->address)
		into->address = from->address;
}

struct cause_stack *cause_find_stack(struct cause *cause, const struct cause_stack *key)
{
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->id == key->id && have_one_role(stack, key))
			return stack;
	return NULL;
}

static int compare_weights(const void *left, const void *right)
{
	const struct cause_stack *a = left, *b = right;

	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : COMPARE(a->id, b->id);
}

/* Frees a quarter of the places at once, so that new stacks have time to grow. */
static void make_room_for_stack(struct cause *cause, bool for_own)
{
	size_t rivals = 0, kept = 0;

	FOR_EACH(stack, cause->stacks, cause->stack_count)
		rivals += is_own(stack) == for_own;
	if (rivals < CAUSE_STACK_LIMIT)
		return;
	ARRAY_SORT(cause->stacks, cause->stack_count, compare_weights);
	rivals = 0;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (is_own(stack) != for_own || rivals++ < CAUSE_STACK_LIMIT * 3 / 4)
			cause->stacks[kept++] = *stack;
	cause->stack_count = kept;
}

void cause_add_stack(struct cause *cause, const struct cause_stack *stack)
{
	struct cause_stack *known = cause_find_stack(cause, stack);

	if (known) {
		sum_stacks(known, stack);
		return;
	}
	make_room_for_stack(cause, is_own(stack));

	struct cause_stack *slot = ARRAY_PUSH(cause->stacks, cause->stack_count);
	if (!slot)
		return;
	*slot = *stack;
	slot->frames = (struct frames){ 0 };
}

void cause_merge_stacks(struct cause *cause)
{
	for (size_t i = cause->stack_count; i-- > 0;) {
		struct cause_stack *stack = &cause->stacks[i];
		struct cause_stack *first = cause_find_stack(cause, stack);

		if (first == stack)
			continue;
		sum_stacks(first, stack);
		frames_free(&stack->frames);
		*stack = cause->stacks[--cause->stack_count];
	}
}

static void keep_key(UNUSED void *key)
{
}

static void release(struct cause *cause)
{
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		frames_free(&stack->frames);
	free(cause->stacks);
	free(cause->details);
	free(cause->summary);
	tdestroy(cause->members, keep_key);
}

void cause_table_fold(struct cause_table *table, struct cause *from, struct cause *into)
{
	into->count += from->count;
	into->total_ns += from->total_ns;
	into->max_ns = MAX(into->max_ns, from->max_ns);
	into->over_limit += from->over_limit;
	into->over_limit_ns += from->over_limit_ns;
	if (into->id.kind == CAUSE_THREAD) {
		FOR_EACH(detail, from->details, from->detail_count)
			cause_add_detail(into, detail);
		FOR_EACH(stack, from->stacks, from->stack_count)
			cause_add_stack(into, stack);
	}
	release(from);
	*from = table->causes[--table->count];
}

void cause_table_free(struct cause_table *table)
{
	FOR_EACH(cause, table->causes, table->count)
		release(cause);
	free(table->causes);
	*table = (struct cause_table){ 0 };
}

const struct cause_detail *cause_top_detail(const struct cause *cause, enum cause_relation relation)
{
	return cause_top_request(cause, relation, NULL);
}

const struct cause_detail *cause_top_request(const struct cause *cause,
					     enum cause_relation relation, const char *function)
{
	FOR_EACH(detail, cause->details, cause->detail_count)
		if (detail->relation == relation &&
		    (!function || str_equal(detail->function, function)))
			return detail;
	return NULL;
}

const struct cause_stack *cause_top_stack(const struct cause *cause, enum cause_relation relation,
					  const char *function)
{
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->relation == relation &&
		    (!function || str_equal(stack->function, function)))
			return stack;
	return NULL;
}

/* A sender's detail is for all the functions that it has sent for. */
static bool has_origin(const struct cause_stack *stack, const struct cause_detail *origin)
{
	return stack->relation == origin->relation && str_equal(stack->origin, origin->name) &&
	       (stack->relation == RELATION_SENT_BY ||
		str_equal(stack->function, origin->function));
}

static uint64_t share_of_origin(const struct cause *cause, const struct cause_stack *stack,
				const struct cause_detail *origin)
{
	unsigned __int128 sampled_ns = 0;

	FOR_EACH(other, cause->stacks, cause->stack_count)
		sampled_ns += has_origin(other, origin) ? other->total_ns : 0;
	if (!sampled_ns || origin->total_ns <= sampled_ns)
		return stack->total_ns;
	return (uint64_t)((unsigned __int128)origin->total_ns * stack->total_ns / sampled_ns);
}

uint64_t cause_stack_estimate_ns(const struct cause *cause, const struct cause_stack *stack)
{
	/* Only the latest interrupts have a stack, so it says nothing of the others. */
	if (stack->relation == RELATION_FUNCTION || stack->relation == RELATION_DURING ||
	    stack->relation == RELATION_UNRECOGNISED)
		return stack->total_ns;
	FOR_EACH(origin, cause->details, cause->detail_count)
		if (has_origin(stack, origin))
			return share_of_origin(cause, stack, origin);
	return stack->total_ns;
}
