/*
 * The cgroup and the owner of each thread that was traced recently, so that a cause keeps them
 * after its process, its cgroup and its job have gone.
 *
 * A source names cgroups by number. Where it does not, and where controllers are on cgroup v1, the
 * table reads /proc. It has a fixed size, and reads files for at most a fiftieth of the time. All
 * calls must come from one thread, and all of them accept a NULL table.
 */
#pragma once

#include "host/owner.h"
#include "trace/event.h"

struct owner_table;

struct owner_table_cgroup {
	char path[OWNER_CGROUP_SIZE];
	struct owner owner;
};

/* `tasks` must outlive the table. NULL if memory ran out. */
struct owner_table *owner_table_new(const struct task_view *tasks);
void owner_table_free(struct owner_table *table);

/* These three feed the table. Only the last one reads files. */

/* For the on_cgroup of struct trace_sink. */
void owner_table_add_cgroup(struct owner_table *table, uint64_t cgroup_id, const char *path);
/* Takes each event that is queued for attribution, and each TRACE_FORK. */
void owner_table_note(struct owner_table *table, const struct trace_event *event);
/* Looks up what is new. Call it after the sources are drained, and before attribution. */
void owner_table_poll(struct owner_table *table);

/* These three read no file and no clock, so attribution may call them. */

/* The best number for a thread's cgroup, to replace its `cgroup_id`. 0 if there is none. */
uint64_t owner_table_cgroup_id(const struct owner_table *table, const struct cause_id *thread);
/* NULL if the cgroup is not known. The pointer is valid until the table is next fed. */
const struct owner_table_cgroup *owner_table_find(const struct owner_table *table,
						  uint64_t cgroup_id);
/* Whether quietcore itself, or a watched thread, was recently seen to have that owner. */
bool owner_table_is_shared(const struct owner_table *table, const struct owner *owner);

/* These two read files at once, whatever the budget. */

/* Makes a last try to find the names of a cgroup's owner, if it has only ids so far. */
void owner_table_name_now(struct owner_table *table, uint64_t cgroup_id);
/* The cgroup of any thread, from /proc if it was not traced. Valid as for owner_table_find. */
const struct owner_table_cgroup *owner_table_of_thread(struct owner_table *table,
						       const struct task_ids *ids);
