/* Keeps a table of causes within CAUSE_LIMIT, by summing the smallest ones as "other". */

#include "result/cause_table.h"

#include "result/cause_groups.h"
#include "result/owner_table.h"

/* So many of a CPU's causes are worth reading files for while the user waits for the report. */
#define LAST_LOOKUPS 10

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	return cause_id_compare(&a->id, &b->id);
}

static int compare_details(const void *a, const void *b)
{
	return COMPARE(((const struct cause_detail *)b)->total_ns,
		       ((const struct cause_detail *)a)->total_ns);
}

/* A thread that has moved keeps the last cgroup in which it was seen. */
static void set_cgroup(const struct owner_table *owners, struct cause *cause, uint64_t cgroup_id)
{
	const struct owner_table_cgroup *cgroup =
		cause->id.kind == CAUSE_THREAD ? owner_table_find(owners, cgroup_id) : NULL;

	if (!cgroup)
		return;
	cause->id.cgroup_id = cgroup_id;
	STR_COPY(cause->cgroup, cgroup->path);
	cause->owner = cgroup->owner;
}

/* An owner's names may have been found since the cause last ran. */
static void refresh_owner(const struct owner_table *owners, struct cause *cause)
{
	const struct owner_table_cgroup *cgroup = owner_table_find(owners, cause->id.cgroup_id);

	if (!cause->threads)
		set_cgroup(owners, cause, cause->id.cgroup_id);
	if (!cause->threads || !cgroup || !owner_is_known(&cause->owner))
		return;
	cause->owner = cgroup->owner;
	if (!str_equal(cause->cgroup, cgroup->path))
		cause->owner.container[0] = '\0';
}

void cause_table_name_owners(struct cause_table *table, struct owner_table *owners)
{
	FOR_EACH(cause, table->causes, MIN(table->count, LAST_LOOKUPS))
		owner_table_name_now(owners, cause->id.cgroup_id);
	FOR_EACH(cause, table->causes, table->count)
		refresh_owner(owners, cause);
}

int cause_table_rank(struct cause_table *table)
{
	FOR_EACH(cause, table->causes, table->count)
		refresh_owner(table->owner_table, cause);
	if (cause_groups_sum(table) < 0)
		table->error = -ENOMEM;
	ARRAY_SORT(table->causes, table->count, compare_causes);
	FOR_EACH(cause, table->causes, table->count)
		ARRAY_SORT(cause->details, cause->detail_count, compare_details);
	return table->error;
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

void cause_table_add_excess(struct cause_table *table, const struct cause_id *id,
			    uint64_t excess_ns)
{
	struct cause *found = cause_table_find(table, id);

	/* A thread may have exited within the gap, and have been summed with its namesakes since.
	 */
	FOR_EACH(cause, table->causes, found ? 0 : table->count) {
		if (cause->id.kind != id->kind)
			continue;
		if (cause_id_equal(&cause->id, id) ||
		    (!found && str_equal(cause->id.name, id->name)))
			found = cause;
	}
	if (!found)
		return;
	found->over_limit++;
	found->over_limit_ns += excess_ns;
}

static struct cause *append(struct cause_table *table, const struct cause_id *id)
{
	struct cause *cause = ARRAY_PUSH(table->causes, table->count);

	if (!cause) {
		table->error = -ENOMEM;
		return NULL;
	}
	cause->id = *id;
	set_cgroup(table->owner_table, cause, id->cgroup_id);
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

	struct cause *sum = cause_table_find(table, &id);
	if (!sum)
		sum = append(table, &id);
	if (sum) {
		sum->count += part->count;
		sum->total_ns += part->total_ns;
		sum->max_ns = MAX(sum->max_ns, part->max_ns);
		sum->over_limit += part->over_limit;
		sum->over_limit_ns += part->over_limit_ns;
	}
}

/* Frees a quarter of the table at once, so that new causes have time to grow. */
static void make_room(struct cause_table *table)
{
	struct cause own = { .id.kind = CAUSE_OTHER }, foreign = own;

	cause_table_rank(table);
	for (size_t i = table->count; i-- > 0 && table->count > CAUSE_LIMIT * 3 / 4;) {
		struct cause *cause = &table->causes[i];

		if (cause_id_is_specific(&cause->id))
			cause_table_fold(table, cause, cause->id.is_workload ? &own : &foreign);
	}
	add_other(table, &own, true);
	add_other(table, &foreign, false);
}

struct cause *cause_table_get(struct cause_table *table, const struct cause_id *id)
{
	struct cause *cause = cause_table_find(table, id);

	if (cause && !cause->threads)
		set_cgroup(table->owner_table, cause, id->cgroup_id);
	if (cause)
		return cause;
	if (table->count >= CAUSE_LIMIT)
		make_room(table);
	return append(table, id);
}
