/* Finds the parent of short-lived threads once a run has ended, and sums each parent's tree. */

#include "result/process_tree.h"

#include "base/duration.h"
#include "result/cause_groups.h"
#include "result/owner_table.h"

/* A live child that is older than this is a cause of its own, and needs its own remedy. */
#define YOUNG_NS NS_PER_S

static bool is_foreign_thread(const struct cause *cause)
{
	return cause->id.kind == CAUSE_THREAD && !cause->id.is_workload && !cause->id.is_quietcore;
}

/* A thread's end shows in the trace only if it ends on a measured CPU. */
static bool is_gone(const struct cause *cause, const struct task_view *tasks)
{
	struct task task;

	if (cause->threads)
		return cause->has_ended;
	return cause->has_ended || !task_read(tasks, task_view_id(tasks, &cause->id.task), &task);
}

/* systemd and Slurm start processes for other owners, and those are not their noise. */
static bool has_other_owner(const struct noise_result *result, const struct task_ids *parent,
			    const struct cause *child)
{
	const struct owner_table_cgroup *cgroup =
		owner_table_of_thread(result->owner_table, parent);

	return cgroup && child->cgroup[0] && !owner_equal(&cgroup->owner, &child->owner);
}

static void find_parent(struct cause *cause, const struct noise_result *result,
			const struct task_view *tasks)
{
	const struct task_ids *parent = cause->ancestry.ancestors;
	struct task task;

	fork_table_ancestry_drop_ended(&cause->ancestry);
	if (!parent->tid || !is_foreign_thread(cause) || !is_gone(cause, tasks) ||
	    !task_read(tasks, task_view_id(tasks, parent), &task) || task.is_kernel ||
	    has_other_owner(result, parent, cause))
		return;
	cause->parent.ids = *parent;
	STR_COPY(cause->parent.name, task.name);
}

static uint64_t count_children(const struct noise_result *result, const struct cause_parent *parent)
{
	struct process_tree tree = { 0 };

	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		process_tree_add(&tree, parent, cpu);
		if (tree.children >= CAUSE_SHORT_LIVED_GROUP)
			break;
	}
	return tree.children;
}

/*
 * A loop's first child may be older than the trace, and its last may still be running. Both are
 * recognised by the name that they share with the other children.
 */
static void find_parent_by_name(struct cause *cause, const struct noise_cpu *cpu,
				const struct task_view *tasks)
{
	pid_t parent = cause->ancestry.ancestors->host_tid;
	struct task task;

	if (cause->parent.ids.host_tid || cause->threads || !is_foreign_thread(cause))
		return;
	FOR_EACH(child, cpu->causes.causes, cpu->causes.count) {
		if (!child->parent.ids.host_tid || !child->threads ||
		    !cause_has_name(child, cause->id.name) ||
		    (cause->cgroup[0] && child->cgroup[0] &&
		     !owner_equal(&child->owner, &cause->owner)))
			continue;

		bool is_first = !parent && cause->has_ended;
		bool is_last =
			parent && !cause->has_ended &&
			task_read(tasks, task_view_id(tasks, &cause->id.task), &task) &&
			task.start_ns + YOUNG_NS > clock_ns(CLOCK_BOOTTIME) &&
			fork_table_ancestry_has(&cause->ancestry, child->parent.ids.host_tid);
		if (is_first || is_last) {
			cause->parent = child->parent;
			return;
		}
	}
}

/* A live subshell has only a few children, so try its ancestors until one has enough. */
static void settle_parent(struct cause *cause, const struct noise_result *result,
			  const struct task_view *tasks)
{
	while (cause->parent.ids.host_tid &&
	       count_children(result, &cause->parent) < CAUSE_SHORT_LIVED_GROUP) {
		cause->parent = (struct cause_parent){ 0 };
		fork_table_ancestry_drop_nearest(&cause->ancestry);
		find_parent(cause, result, tasks);
	}
}

void process_tree_find_parents(struct noise_result *result, const struct task_view *tasks)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			find_parent(cause, result, tasks);
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			settle_parent(cause, result, tasks);
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			find_parent_by_name(cause, cpu, tasks);
}

static bool is_child(const struct cause_parent *parent, const struct cause *cause)
{
	return cause->parent.ids.host_tid == parent->ids.host_tid;
}

bool process_tree_has(const struct cause_parent *parent, const struct cause *cause)
{
	if (cause->parent.ids.host_tid)
		return is_child(parent, cause);
	return cause->id.kind == CAUSE_THREAD && !cause->has_ended && !cause->id.is_workload &&
	       cause->id.task.host_tid == parent->ids.host_tid;
}

void process_tree_add(struct process_tree *tree, const struct cause_parent *parent,
		      const struct noise_cpu *cpu)
{
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (!process_tree_has(parent, cause))
			continue;
		if (is_child(parent, cause))
			tree->children += MAX(cause->threads, 1);
		tree->count += cause->count;
		tree->total_ns += cause->total_ns;
		tree->over_limit_ns += cause->over_limit_ns;
		tree->max_ns = MAX(tree->max_ns, cause->max_ns);
	}
}

const struct cause_parent *process_tree_root(const struct noise_result *result,
					     const struct cause *cause)
{
	if (cause->parent.ids.host_tid)
		return &cause->parent;
	if (cause->id.kind != CAUSE_THREAD || !cause->id.task.host_tid)
		return NULL;
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		FOR_EACH(child, cpu->causes.causes, cpu->causes.count)
			if (child->parent.ids.host_tid && process_tree_has(&child->parent, cause))
				return &child->parent;
	return NULL;
}
