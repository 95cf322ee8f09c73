/* Who started each of the latest threads, so that a shell loop's children can be put down to it. */
#pragma once

#include "host/tasks.h"

#define LINEAGE_DEPTH 5

/* A thread's parent, and that one's parent, as far as their births were seen. */
struct ancestry {
	struct task_ids ancestors[LINEAGE_DEPTH]; /* the rest is zero */
};

/* Start from `{ 0 }`. A later birth may take an earlier one's place. */
struct lineage {
	struct birth {
		pid_t host_tid;
		struct task_ids parent;
	} births[4096];
};

void lineage_add(struct lineage *lineage, pid_t host_tid, const struct task_ids *parent);
struct ancestry lineage_ancestry(const struct lineage *lineage, pid_t host_tid);
/* Drops the nearest ancestors that have ended, such as subshells. It asks the kernel. */
void ancestry_drop_ended(struct ancestry *ancestry);
void ancestry_drop_nearest(struct ancestry *ancestry);
bool ancestry_has(const struct ancestry *ancestry, pid_t host_tid);
