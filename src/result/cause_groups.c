/* Decides which threads form a group, by their names, processes and parents. */

#include "result/cause_groups.h"

#include <search.h>
#include <string.h>

#define POOL_SIZE 16

static void *key_of(const struct cause_id *id)
{
	return (void *)(intptr_t)id->task.host_tid; /* NOLINT(performance-no-int-to-ptr) */
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE((intptr_t)a, (intptr_t)b);
}

static const char *after_number(const char *text)
{
	return text + strspn(text, "0123456789*");
}

/* Whether two names differ in their numbers at most, as "worker-7" and "worker-12" do. */
static bool are_alike(const char *a, const char *b)
{
	for (;; a++, b++) {
		a = after_number(a);
		b = after_number(b);
		if (*a != *b || !*a)
			return *a == *b;
	}
}

/* Makes "worker-*" of "worker-7". */
static void generalise(struct cause_id *id)
{
	char name[CAUSE_NAME_SIZE];
	size_t length = 0;

	for (const char *at = id->name; *at;) {
		bool is_number = after_number(at) != at;

		name[length++] = (char)(is_number ? '*' : *at);
		at = is_number ? after_number(at) : at + 1;
	}
	name[length] = '\0';
	STR_COPY(id->name, name);
}

static bool is_pool(const struct cause *cause)
{
	return cause->threads && !cause->has_ended;
}

bool cause_pool_has(const struct cause *cause, const struct cause_id *id)
{
	/* The name guards against a number that was reused after an exit that we did not see. */
	return cause->members && id->kind == CAUSE_THREAD &&
	       tfind(key_of(id), &cause->members, compare_keys) &&
	       (!id->name[0] || are_alike(cause->id.name, id->name));
}

void cause_pool_remove(struct cause *pool, const struct cause_id *id)
{
	tdelete(key_of(id), &pool->members, compare_keys);
}

static bool have_one_owner(const struct cause *a, const struct cause *b)
{
	return a->id.kind == CAUSE_THREAD && b->id.kind == CAUSE_THREAD &&
	       a->id.is_quietcore == b->id.is_quietcore && a->id.is_workload == b->id.is_workload;
}

/* The watched workload may be many processes. An ended thread joins a pool that is there. */
static bool belongs_to_pool(const struct cause *first, const struct cause *cause)
{
	bool is_one_program = first->id.is_workload ||
			      (first->id.task.pid && first->id.task.pid == cause->id.task.pid);

	if (first->has_ended || (cause->has_ended && !is_pool(first)) ||
	    (cause != first && is_pool(cause)))
		return false;
	return have_one_owner(first, cause) && is_one_program &&
	       are_alike(first->id.name, cause->id.name);
}

static bool belongs_to_short_lived(const struct cause *first, const struct cause *cause)
{
	pid_t parent = first->ancestry.ancestors->host_tid;

	if (!first->has_ended || !cause->has_ended || !have_one_owner(first, cause))
		return false;
	if (first->id.is_workload)
		return are_alike(first->id.name, cause->id.name);
	if (parent != cause->ancestry.ancestors->host_tid)
		return false;
	return parent ? are_alike(first->id.name, cause->id.name)
		      : str_equal(first->id.name, cause->id.name);
}

static int add_member(struct cause *group, const struct cause *cause)
{
	if (cause->has_ended || cause->threads)
		return 0;
	return tsearch(key_of(&cause->id), &group->members, compare_keys) ? 0 : -ENOMEM;
}

/* Folds the rest of a group into the cause at `index`, if the group has `least` threads. */
static int sum_group(struct cause_table *table, size_t index, uint64_t least,
		     bool (*belongs)(const struct cause *first, const struct cause *cause))
{
	struct cause *first = &table->causes[index];
	uint64_t threads = 0;

	FOR_EACH(cause, first, table->count - index)
		if (belongs(first, cause))
			threads += MAX(cause->threads, 1);
	if (threads < least)
		return 0;

	/* The sums are completed even without memory, so that the table stays consistent. */
	int rc = add_member(first, first);
	for (size_t i = table->count - 1; i > index; i--) {
		struct cause *cause = &table->causes[i];

		if (!belongs(first, cause))
			continue;
		if (cause->id.task.pid != first->id.task.pid)
			first->id.task.pid = 0;
		if (!str_equal(cause->id.name, first->id.name))
			generalise(&first->id);
		if (add_member(first, cause) < 0)
			rc = -ENOMEM;
		cause_table_fold(table, cause, first);
	}
	first->threads = threads;
	first->id.task.tid = first->id.task.host_tid = 0;
	return rc;
}

static int compare_pools_first(const void *a, const void *b)
{
	return COMPARE(is_pool(b), is_pool(a));
}

static int sum_group_at(struct cause_table *table, size_t index)
{
	if (table->causes[index].has_ended)
		return sum_group(table, index, CAUSE_SHORT_LIVED_GROUP, belongs_to_short_lived);
	return sum_group(table, index, POOL_SIZE, belongs_to_pool);
}

int cause_groups_sum(struct cause_table *table)
{
	FOR_EACH(cause, table->causes, table->count)
		fork_table_ancestry_drop_ended(&cause->ancestry);
	/* A group takes in only the causes that come after it, so the pools must come first. */
	ARRAY_SORT(table->causes, table->count, compare_pools_first);
	for (size_t i = 0; i < table->count; i++) {
		int rc = sum_group_at(table, i);

		if (rc < 0)
			return rc;
	}
	return 0;
}
