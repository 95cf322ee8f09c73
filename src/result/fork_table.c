/* A fixed table of forks, indexed by the child's number on the host. */

#include "result/fork_table.h"

#include <sched.h>
#include <string.h>

static size_t place_of(const struct fork_table *fork_table, pid_t host_tid)
{
	return (unsigned)host_tid % ARRAY_SIZE(fork_table->entries);
}

void fork_table_add(struct fork_table *fork_table, pid_t host_tid, const struct task_ids *parent)
{
	fork_table->entries[place_of(fork_table, host_tid)] =
		(struct fork_table_entry){ host_tid, *parent };
}

struct fork_table_ancestry fork_table_ancestry(const struct fork_table *fork_table, pid_t host_tid)
{
	struct fork_table_ancestry ancestry = { 0 };

	FOR_EACH(ancestor, ancestry.ancestors, FORK_TABLE_DEPTH) {
		const struct fork_table_entry *entry =
			&fork_table->entries[place_of(fork_table, host_tid)];

		/* Nothing can be advised for a parent outside our PID namespace. */
		if (entry->host_tid != host_tid || !entry->parent.tid)
			break;
		*ancestor = entry->parent;
		host_tid = entry->parent.host_tid;
	}
	return ancestry;
}

void fork_table_ancestry_drop_nearest(struct fork_table_ancestry *ancestry)
{
	struct task_ids *ids = ancestry->ancestors;

	memmove(ids, ids + 1, (FORK_TABLE_DEPTH - 1) * sizeof(*ids));
	ids[FORK_TABLE_DEPTH - 1] = (struct task_ids){ 0 };
}

void fork_table_ancestry_drop_ended(struct fork_table_ancestry *ancestry)
{
	const struct task_ids *nearest = ancestry->ancestors;

	while (nearest->tid && sched_getscheduler(nearest->tid) < 0 && errno == ESRCH)
		fork_table_ancestry_drop_nearest(ancestry);
}

bool fork_table_ancestry_has(const struct fork_table_ancestry *ancestry, pid_t host_tid)
{
	FOR_EACH(ancestor, ancestry->ancestors, FORK_TABLE_DEPTH)
		if (ancestor->host_tid == host_tid)
			return true;
	return false;
}
