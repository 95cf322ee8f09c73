#include "result/fork_table.h"

#include <sched.h>
#include <string.h>

static size_t place_of(const struct lineage *lineage, pid_t host_tid)
{
	return (unsigned)host_tid % ARRAY_SIZE(lineage->births);
}

void lineage_add(struct lineage *lineage, pid_t host_tid, const struct task_ids *parent)
{
	lineage->births[place_of(lineage, host_tid)] = (struct birth){ host_tid, *parent };
}

struct ancestry lineage_ancestry(const struct lineage *lineage, pid_t host_tid)
{
	struct ancestry ancestry = { 0 };

	FOR_EACH(ancestor, ancestry.ancestors, LINEAGE_DEPTH) {
		const struct birth *birth = &lineage->births[place_of(lineage, host_tid)];

		/* Nothing can be advised for a parent outside our PID namespace. */
		if (birth->host_tid != host_tid || !birth->parent.tid)
			break;
		*ancestor = birth->parent;
		host_tid = birth->parent.host_tid;
	}
	return ancestry;
}

void ancestry_drop_nearest(struct ancestry *ancestry)
{
	struct task_ids *ids = ancestry->ancestors;

	memmove(ids, ids + 1, (LINEAGE_DEPTH - 1) * sizeof(*ids));
	ids[LINEAGE_DEPTH - 1] = (struct task_ids){ 0 };
}

void ancestry_drop_ended(struct ancestry *ancestry)
{
	const struct task_ids *nearest = ancestry->ancestors;

	while (nearest->tid && sched_getscheduler(nearest->tid) < 0 && errno == ESRCH)
		ancestry_drop_nearest(ancestry);
}

bool ancestry_has(const struct ancestry *ancestry, pid_t host_tid)
{
	FOR_EACH(ancestor, ancestry->ancestors, LINEAGE_DEPTH)
		if (ancestor->host_tid == host_tid)
			return true;
	return false;
}
