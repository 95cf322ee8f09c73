/*
 * The parent of each recently created thread, so that a shell loop's children can be charged to the
 * shell.
 */
#pragma once

#include "host/tasks.h"

#define FORK_TABLE_DEPTH 5

/* A thread's parent, grandparent and so on, as far as their forks were traced. */
struct fork_table_ancestry {
	struct task_ids ancestors[FORK_TABLE_DEPTH]; /* the rest is zero */
};

/* Start from `{ 0 }`. A later fork may overwrite an earlier one. */
struct fork_table {
	struct fork_table_entry {
		pid_t host_tid;
		struct task_ids parent;
	} entries[4096];
};

void fork_table_add(struct fork_table *fork_table, pid_t host_tid, const struct task_ids *parent);
struct fork_table_ancestry fork_table_ancestry(const struct fork_table *fork_table, pid_t host_tid);
/* Drops the nearest ancestors that have exited, such as subshells. It makes a system call. */
void fork_table_ancestry_drop_ended(struct fork_table_ancestry *ancestry);
void fork_table_ancestry_drop_nearest(struct fork_table_ancestry *ancestry);
bool fork_table_ancestry_has(const struct fork_table_ancestry *ancestry, pid_t host_tid);
