/* Decides which threads form a group, by their owners, names, processes and parents. */

#include "result/cause_groups.h"

#include <search.h>
#include <string.h>

#include "result/owner_table.h"

#define POOL_SIZE 16
#define NAME_SEPARATOR ", "
#define MORE_NAMES "..."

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

static bool list_has(const char *list, const char *name)
{
	for (const char *at = list;; at += strlen(NAME_SEPARATOR)) {
		const char *rest = str_after(at, name);

		if (rest && (!*rest || str_after(rest, NAME_SEPARATOR)))
			return true;
		at = strstr(at, NAME_SEPARATOR);
		if (!at)
			return false;
	}
}

bool cause_is_owners_sum(const struct cause *cause)
{
	return cause->threads && cause->has_ended && owner_is_known(&cause->owner);
}

bool cause_name_is_list(const struct cause *cause)
{
	return cause_is_owners_sum(cause) && strstr(cause->id.name, ", ");
}

bool cause_has_name(const struct cause *cause, const char *name)
{
	return cause_is_owners_sum(cause) ? list_has(cause->id.name, name)
					  : str_equal(cause->id.name, name);
}

static void add_name(struct cause_id *group, const char *name)
{
	size_t length = strlen(group->name);
	size_t needed = strlen(name) + strlen(NAME_SEPARATOR NAME_SEPARATOR MORE_NAMES);

	if (list_has(group->name, name) || list_has(group->name, MORE_NAMES))
		return;
	str_format(group->name + length, sizeof(group->name) - length, NAME_SEPARATOR "%s",
		   length + needed < sizeof(group->name) ? name : MORE_NAMES);
}

/* `names` may be a list itself. */
static void merge_name(struct cause_id *group, const char *names)
{
	char copy[CAUSE_NAME_SIZE], *name = copy;

	if (are_alike(group->name, names)) {
		generalise(group);
		return;
	}
	STR_COPY(copy, names);
	for (char *end; (end = strstr(name, NAME_SEPARATOR)); name = end + strlen(NAME_SEPARATOR)) {
		*end = '\0';
		add_name(group, name);
	}
	add_name(group, name);
}

/* Cuts the group's cgroup to the nearest one that also holds `path`. */
static void widen_cgroup(struct cause *group, const char *path)
{
	char *own = group->cgroup;
	size_t length = 0;

	if (str_equal(own, path))
		return;
	group->owner.container[0] = '\0';
	while (own[length] && own[length] == path[length])
		length++;
	/* strchr also finds the NUL, so this stops where a component ends in both. */
	while (length && !(strchr("/", own[length]) && strchr("/", path[length])))
		length--;
	own[length || !*own || !*path ? length : 1] = '\0';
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
	       a->id.is_quietcore == b->id.is_quietcore && a->id.is_workload == b->id.is_workload &&
	       owner_equal(&a->owner, &b->owner);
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

static bool belongs_to_owner(const struct cause *first, const struct cause *cause)
{
	return cause->has_ended && have_one_owner(first, cause);
}

static int add_member(struct cause *group, const struct cause *cause)
{
	if (cause->has_ended || cause->threads)
		return 0;
	return tsearch(key_of(&cause->id), &group->members, compare_keys) ? 0 : -ENOMEM;
}

/* A loop's first child may be older than the trace. It has the name of a child that is not. */
static bool is_untraced_sibling(const struct cause *cause, const struct cause *first, size_t count)
{
	if (cause->threads || cause->ancestry.ancestors->host_tid)
		return false;
	FOR_EACH(other, first, count)
		if (belongs_to_owner(first, other) && other->ancestry.ancestors->host_tid &&
		    cause_has_name(other, cause->id.name))
			return true;
	return false;
}

/* The ancestors that all short-lived threads of the first cause's owner have in common. */
static struct fork_table_ancestry common_ancestry(const struct cause *first, size_t count)
{
	struct fork_table_ancestry common = { 0 };
	bool is_first = true;

	FOR_EACH(cause, first, count) {
		if (!belongs_to_owner(first, cause) || is_untraced_sibling(cause, first, count))
			continue;
		if (is_first)
			common = cause->ancestry;
		is_first = false;
		while (common.ancestors->host_tid &&
		       !fork_table_ancestry_has(&cause->ancestry, common.ancestors->host_tid))
			fork_table_ancestry_drop_nearest(&common);
	}
	return common;
}

/* Folds the rest of a group into the cause at `index`, if the group has `least` threads. */
static int sum_group(struct cause_table *table, size_t index, uint64_t least,
		     bool (*belongs)(const struct cause *first, const struct cause *cause))
{
	struct cause *first = &table->causes[index];
	struct cause_id named = first->id;
	uint64_t threads = 0;

	FOR_EACH(cause, first, table->count - index)
		if (belongs(first, cause))
			threads += MAX(cause->threads, 1);
	if (threads < least)
		return 0;

	FOR_EACH(cause, first + 1, table->count - index - 1)
		if (belongs(first, cause) && !str_equal(cause->id.name, first->id.name))
			merge_name(&named, cause->id.name);
	if (belongs == belongs_to_owner)
		first->ancestry = common_ancestry(first, table->count - index);

	/* The sums are completed even without memory, so that the table stays consistent. */
	int rc = add_member(first, first);
	for (size_t i = table->count - 1; i > index; i--) {
		struct cause *cause = &table->causes[i];

		if (!belongs(first, cause))
			continue;
		if (cause->id.task.pid != first->id.task.pid)
			first->id.task.pid = 0;
		widen_cgroup(first, cause->cgroup);
		if (add_member(first, cause) < 0)
			rc = -ENOMEM;
		cause_table_fold(table, cause, first);
	}
	STR_COPY(first->id.name, named.name);
	first->threads = threads;
	first->id.task.tid = first->id.task.host_tid = 0;
	return rc;
}

static int compare_pools_first(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	if (is_pool(a) != is_pool(b))
		return COMPARE(is_pool(b), is_pool(a));
	return COMPARE(b->total_ns, a->total_ns);
}

/* In a login session, or beside the watched program, a parent says more than the owner does. */
static bool is_summed_by_owner(const struct cause_table *table, const struct cause *cause)
{
	return cause->has_ended && owner_is_known(&cause->owner) && !cause->id.is_workload &&
	       !cause->id.is_quietcore && !owner_starts_others(&cause->owner) &&
	       !owner_table_is_shared(table->owner_table, &cause->owner);
}

static int sum_group_at(struct cause_table *table, size_t index)
{
	if (is_summed_by_owner(table, &table->causes[index]))
		return sum_group(table, index, CAUSE_SHORT_LIVED_GROUP, belongs_to_owner);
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
