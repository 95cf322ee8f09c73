/* A live thread and the short-lived children that it keeps starting, such as a shell loop. */
#pragma once

#include "result/noise.h"

/* Sets the `parent` of each cause that is such a child, if that parent has had several. */
void process_tree_find_parents(struct noise_result *result, const struct task_view *tasks);

/* What one parent and its children took of some CPUs. */
struct process_tree {
	uint64_t children, count, total_ns, max_ns, over_limit_ns;
};

/* Whether the cause is that parent, or one of its children. */
bool process_tree_has(const struct cause_parent *parent, const struct cause *cause);
/* Adds the causes of one CPU. */
void process_tree_add(struct process_tree *tree, const struct cause_parent *parent,
		      const struct noise_cpu *cpu);
/* The parent of the tree that the cause is in, which may be the cause itself; or NULL. */
const struct cause_parent *process_tree_root(const struct noise_result *result,
					     const struct cause *cause);
