#include "result/cause.h"

#include <string.h>

#include "result/cause_groups.h"

const char *const relation_names[RELATIONS + 1] = {
	[RELATION_FUNCTION] = "function",
	[RELATION_WOKEN_BY] = "woken_by",
	[RELATION_SENT_BY] = "sent_by",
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

static void release(struct cause *cause)
{
	free(cause->details);
	free(cause->summary);
	cause_pool_free(cause);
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

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	return a->id.kind != b->id.kind ? COMPARE(a->id.kind, b->id.kind)
					: strcmp(a->id.name, b->id.name);
}

static int compare_details(const void *a, const void *b)
{
	return COMPARE(((const struct cause_detail *)b)->total_ns,
		       ((const struct cause_detail *)a)->total_ns);
}

void cause_table_rank(struct cause_table *table)
{
	cause_groups_sum(table);
	ARRAY_SORT(table->causes, table->count, compare_causes);
	FOR_EACH(cause, table->causes, table->count)
		ARRAY_SORT(cause->details, cause->detail_count, compare_details);
}

struct cause *cause_table_find(struct cause_table *table, const struct cause_id *id)
{
	FOR_EACH(cause, table->causes, table->count)
		if (cause->threads ? cause_pool_has(cause, id)
				   : !cause->has_ended && cause_id_equal(&cause->id, id))
			return cause;
	return NULL;
}

void cause_table_end_thread(struct cause_table *table, const struct cause_id *id)
{
	struct cause *cause = cause_table_find(table, id);

	if (cause && cause->threads)
		cause_pool_remove(cause, id);
	else if (cause)
		cause->has_ended = true;
}

static struct cause *append(struct cause_table *table, const struct cause_id *id)
{
	struct cause *cause = ARRAY_PUSH(table->causes, table->count);

	if (!cause) {
		table->failed = true;
		return NULL;
	}
	cause->id = *id;
	if (table->fork_table && id->kind == CAUSE_THREAD)
		cause->ancestry = fork_table_ancestry(table->fork_table, id->task.host_tid);
	return cause;
}

static void add_other(struct cause_table *table, const struct cause *part, bool is_workload)
{
	struct cause_id id = cause_id_of_kind(CAUSE_OTHER);

	if (!part->count && !part->total_ns)
		return;
	id.is_workload = is_workload;

	struct cause *sum = cause_table_find(table, &id) ?: append(table, &id);
	if (sum) {
		sum->count += part->count;
		sum->total_ns += part->total_ns;
		sum->max_ns = MAX(sum->max_ns, part->max_ns);
	}
}

/* Frees a quarter of the table at once, so that newcomers have time to grow. */
static void make_room(struct cause_table *table)
{
	struct cause own = { .id.kind = CAUSE_OTHER }, foreign = own;

	cause_table_rank(table);
	for (size_t i = table->count; i-- > 0 && table->count > CAUSE_LIMIT * 3 / 4;) {
		struct cause *cause = &table->causes[i];

		if (cause->id.kind < CAUSE_THROTTLE)
			cause_table_fold(table, cause, cause->id.is_workload ? &own : &foreign);
	}
	add_other(table, &own, true);
	add_other(table, &foreign, false);
}

struct cause *cause_table_get(struct cause_table *table, const struct cause_id *id)
{
	struct cause *cause = cause_table_find(table, id);

	if (cause)
		return cause;
	if (table->count >= CAUSE_LIMIT)
		make_room(table);
	return append(table, id);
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
