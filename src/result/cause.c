/* Adds to a cause's details, merges two causes, and frees them. */

#include "result/cause.h"

#include <search.h>

const char *const relation_names[RELATIONS + 1] = {
	[RELATION_FUNCTION] = "function", [RELATION_WOKEN_BY] = "woken_by",
	[RELATION_SENT_BY] = "sent_by",	  [RELATION_RAISED_BY] = "raised_by",
	[RELATION_ARMED_BY] = "armed_by", [RELATION_QUEUED_BY] = "queued_by",
	[RELATION_KEPT_BY] = "kept_by",
};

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

void cause_add_detail(struct cause *cause, const struct cause_detail *detail)
{
	struct cause_detail *slot = NULL;

	FOR_EACH(known, cause->details, cause->detail_count) {
		if (known->relation == detail->relation && known->address == detail->address &&
		    str_equal(known->name, detail->name)) {
			known->count += detail->count;
			known->total_ns += detail->total_ns;
			vote_for_sender(known, detail);
			return;
		}
		if (!slot || known->total_ns < slot->total_ns)
			slot = known;
	}
	if (cause->detail_count < CAUSE_DETAIL_LIMIT)
		slot = ARRAY_PUSH(cause->details, cause->detail_count);
	if (slot)
		*slot = *detail;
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
	if (into->id.kind == CAUSE_THREAD)
		FOR_EACH(detail, from->details, from->detail_count)
			cause_add_detail(into, detail);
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
	FOR_EACH(detail, cause->details, cause->detail_count)
		if (detail->relation == relation)
			return detail;
	return NULL;
}
