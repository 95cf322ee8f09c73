/* Who started each of the latest threads, so that a shell loop's children can be put down to it. */
#pragma once

#include "host/tasks.h"

#define FORK_TABLE_DEPTH 5

/* A thread's parent, and that one's parent, as far as their births were seen. */
struct fork_table_ancestry {
	struct task_ids ancestors[FORK_TABLE_DEPTH]; /* the rest is zero */
};

/* Start from `{ 0 }`. A later birth may take an earlier one's place. */
struct fork_table {
	struct fork_table_entry {
		pid_t host_tid;
		struct task_ids parent;
	} entries[4096];
};

void fork_table_add(struct fork_table *fork_table, pid_t host_tid, const struct task_ids *parent);
struct fork_table_ancestry fork_table_ancestry(const struct fork_table *fork_table, pid_t host_tid);
/* Drops the nearest ancestors that have ended, such as subshells. It asks the kernel. */
void fork_table_ancestry_drop_ended(struct fork_table_ancestry *ancestry);
void fork_table_ancestry_drop_nearest(struct fork_table_ancestry *ancestry);
bool fork_table_ancestry_has(const struct fork_table_ancestry *ancestry, pid_t host_tid);
