/* Rules for threads that take time from a measured CPU. */

#include "diagnose/rules/advise.h"
#include "diagnose/rules/owners.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/table.h"
#include "host/cgroup.h"
#include "host/user.h"
#include "result/cause_groups.h"
#include "result/process_tree.h"

static void state_thread(struct draft *draft)
{
	const struct cause *cause = draft->candidate->cause;
	const struct task_ids *ids = &cause->id.task;
	const struct cause_detail *waker = cause_top_detail(cause, RELATION_WOKEN_BY);
	char who[64] = "";

	if (cause->threads && cause->has_ended)
		STR_FORMAT(who, " (%ju short-lived threads)", (uintmax_t)cause->threads);
	else if (cause->threads)
		STR_FORMAT(who, " (%ju threads of process %d)", (uintmax_t)cause->threads,
			   ids->pid);
	else if (ids->pid && ids->pid != ids->tid)
		STR_FORMAT(who, " (tid %d of process %d)", ids->tid, ids->pid);
	else if (ids->tid)
		STR_FORMAT(who, " (%s %d)", ids->pid ? "pid" : "tid", ids->tid);
	else
		STR_FORMAT(who, " (tid %d on the host)", ids->host_tid);
	draft_summary(draft, "run", "Thread \"%s\"%s", cause->id.name, who);
	/* A waker that accounts for only a few of the runs would mislead. */
	if (waker && waker->count >= cause->count / 4)
		draft_evidence(draft, "It was woken by %s (%ju of %ju runs).", waker->name,
			       (uintmax_t)waker->count, (uintmax_t)cause->count);
}

/* The names that the kernel gives to its per-CPU threads end in the CPU's number. */
static bool is_named_per_cpu(const char *name)
{
	static const char *const prefixes[] = { "ksoftirqd/", "ktimers/",     "migration/",
						"irq_work/",  "idle_inject/", "cpuhp/" };

	FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes))
		if (str_after(name, *prefix))
			return true;
	return false;
}

void rule_kernel_thread(struct draft *draft)
{
	const char *name = draft->candidate->cause->id.name;

	state_thread(draft);
	draft_remedy(draft, "The kernel binds this thread to its CPU, so it cannot be moved.");
	if (str_after(name, "migration/")) {
		draft_remedy(
			draft,
			"It runs when the scheduler migrates a running thread away from the CPU.");
		advise_isolation(draft);
	} else if (str_after(name, "ksoftirqd/") || str_after(name, "ktimers/")) {
		draft_remedy(draft, "It runs the softirqs and timers that this report lists, so "
				    "follow their remedies.");
	}
}

static void advise_stop(struct draft *draft)
{
	draft_no_other_cpu(draft, "the thread");
	draft_remedy(draft, "Stop the thread if you can do without it.");
}

static void advise_unreachable(struct draft *draft, const struct owner_plan *plan)
{
	const struct cause *cause = draft->candidate->cause;
	AUTO_BUF struct buf list = { 0 };
	bool has_ended = cause->id.task.tid || cause->has_ended || cause->threads;

	if (has_ended ? owners_advise_after_exit(draft, plan) : owners_advise(draft, plan))
		return;
	cpuset_format(&draft->housekeeping, &list);
	draft_remedy(draft, has_ended ? "The thread has exited."
				      : "The thread is outside this PID namespace, and cannot be "
					"moved from here.");
	if (cpuset_is_empty(&draft->housekeeping)) {
		advise_stop(draft);
	} else if (has_ended) {
		draft_remedy(draft, "Next time, start its program with taskset -c %s.",
			     draft_text(draft, &list));
		advise_isolation(draft);
	} else {
		draft_remedy(draft,
			     "On the host, first check who owns it with ls -ld /proc/%d, and then "
			     "move it with taskset -pc %s %d.",
			     cause->id.task.host_tid, draft_text(draft, &list),
			     cause->id.task.host_tid);
		owners_advise_lasting(draft, plan);
	}
}

static bool is_older_than_run(const struct draft *draft, const struct task *task)
{
	uint64_t run_age_ns = clock_ns(CLOCK_REALTIME) - draft->context->noise->start_unix_ns;

	return task->start_ns + run_age_ns < clock_ns(CLOCK_BOOTTIME);
}

/* `task` is NULL if the thread cannot be read. */
static void state_owner(struct draft *draft, const struct owner *owner, const struct task *task)
{
	char name[64];

	if (owner_is_known(owner))
		draft_evidence(draft, "It belongs to %s.", owner_label(owner).text);
	if (!task || task->is_kernel || user_is_caller(task->uid))
		return;
	user_name(task->uid, name, sizeof(name));
	if (!owner_is_known(owner))
		draft_evidence(draft, "It belongs to another user, %s.", name);
	else if (!str_equal(name, owner->user))
		draft_evidence(draft, "It runs as another user, %s.", name);
}

/* Finds the CPUs to move the thread to. If there are none, explains why and returns false. */
static bool find_target(struct draft *draft, pid_t id, const struct task *task,
			struct cpuset *target)
{
	AUTO_BUF struct buf folder = { 0 };
	struct cpuset allowed;

	if (cpuset_is_empty(&draft->housekeeping)) {
		advise_stop(draft);
		return false;
	}
	*target = draft_destination(draft, &task->affinity);
	if (cgroup_cpus_of(draft->host->root, id, &allowed, &folder))
		*target = cpuset_common(target, &allowed);
	if (cpuset_is_empty(target)) {
		draft_remedy(draft,
			     "The thread's cpuset, %s, allows it only %s. Give that cgroup other "
			     "CPUs through the tool that manages it.",
			     buf_str(&folder), cpuset_label(&allowed).text);
		return false;
	}
	if (cpuset_equal(target, &task->affinity)) {
		draft_remedy(draft, "The thread is already limited to %s. Measure again.",
			     cpuset_label(target).text);
		return false;
	}
	return true;
}

static void set_affinity(struct draft *draft, enum knob_id knob, pid_t id, const struct task *task,
			 const struct cpuset *cpus)
{
	char target[16];

	STR_FORMAT(target, "%d", id);
	draft_change_cpus(draft, knob, target, &task->affinity, cpus);
}

/* Without -p, a thread other than the watched one may also belong to the user's program. */
static bool advise_if_workload(struct draft *draft, const struct task_ids *ids,
			       const struct task *task)
{
	const struct noise_result *noise = draft->context->noise;
	bool is_pinned = !cpuset_overlaps(&task->affinity, &draft->housekeeping);

	if (noise_workload_is_named(&noise->workload) || task->is_kernel)
		return false;
	FOR_EACH(watched, noise->workload.threads, noise->workload.thread_count) {
		if (!is_pinned || !ids->pid || watched->ids.pid != ids->pid)
			continue;
		draft_remedy(draft,
			     "The thread is pinned there and belongs to the watched process, so "
			     "moving it is not advised. To see what delays each thread of that "
			     "process, run quietcore why -p %d.",
			     ids->pid);
		return true;
	}
	if (!is_pinned || !is_older_than_run(draft, task) ||
	    !(task->is_realtime || task->is_deadline))
		return false;
	draft_remedy(draft,
		     "The thread is real-time and is pinned there, so it probably "
		     "belongs on that CPU. To see what delays it, run quietcore why -p %d.",
		     ids->pid ? ids->pid : ids->tid);
	return true;
}

/* The start of the sentence that advises a move. */
static const char *move_words(bool is_pinned)
{
	return is_pinned ? "It is pinned there. Unless that is intended, move" : "Move";
}

static void advise_move(struct draft *draft, pid_t id, const struct task *task,
			const struct owner_plan *plan)
{
	const struct task_ids *ids = &draft->candidate->cause->id.task;
	bool is_pinned = !cpuset_overlaps(&task->affinity, &draft->housekeeping);
	struct cpuset target;

	if (!cpuset_overlaps(&task->affinity, &draft->candidate->cpus)) {
		draft_remedy(draft, "The thread has since been moved to %s. Measure again.",
			     cpuset_label(&task->affinity).text);
		return;
	}
	if (advise_if_workload(draft, ids, task) || owners_advise(draft, plan) ||
	    !find_target(draft, id, task, &target))
		return;
	draft_remedy(draft, "%s the thread to %s.", move_words(is_pinned),
		     cpuset_label(&target).text);
	set_affinity(draft, KNOB_THREAD_AFFINITY, ids->tid, task, &target);
	owners_advise_lasting(draft, plan);
}

struct pool_check {
	const struct task_view *tasks;
	pid_t pid;
	const struct task *leader;
	bool is_uniform;
};

static void check_pool_thread(void *context, pid_t pid, pid_t id, const struct task *brief)
{
	struct pool_check *check = context;
	struct task task;

	if (pid == check->pid && task_read(check->tasks, id, &task) &&
	    (brief->is_realtime || !cpuset_equal(&task.affinity, &check->leader->affinity)))
		check->is_uniform = false;
}

static void advise_pool(struct draft *draft)
{
	pid_t pid = draft->candidate->cause->id.task.pid;
	pid_t id = task_view_id(draft->context->tasks, &(struct task_ids){ .tid = pid });
	struct task leader;
	struct pool_check check = { draft->context->tasks, id, &leader, true };
	struct cpuset target;
	bool is_alive = task_read(draft->context->tasks, id, &leader);
	struct owner_plan plan =
		owner_plan_make(draft->context, draft->candidate, is_alive ? id : 0);

	state_thread(draft);
	state_owner(draft, &plan.owner, is_alive ? &leader : NULL);
	if (!is_alive) {
		advise_unreachable(draft, &plan);
		return;
	}
	if (owners_advise(draft, &plan))
		return;
	task_for_each_in_tree(draft->context->tasks, id, check_pool_thread, &check);
	if (!check.is_uniform) {
		draft_remedy(draft, "The process sets its threads' affinity or priority itself, so "
				    "move them through its own settings.");
		return;
	}
	if (!find_target(draft, id, &leader, &target))
		return;
	draft_remedy(draft,
		     "Unless the process is meant to run there, move all of its threads to %s.",
		     cpuset_label(&target).text);
	set_affinity(draft, KNOB_PROCESS_AFFINITY, pid, &leader, &target);
	owners_advise_lasting(draft, &plan);
}

static void state_process_tree(struct draft *draft, const struct cause_parent *parent, pid_t id)
{
	const struct noise_result *noise = draft->context->noise;
	const struct task_ids *ids = &parent->ids;
	AUTO_BUF struct buf command = { 0 }, folder = { 0 };
	struct process_tree tree = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpuset_has(&draft->candidate->cpus, cpu->cpu))
			process_tree_add(&tree, parent, cpu);
	draft_summary(draft, "run", "Thread \"%s\" (%s %d) and its %ju children", parent->name,
		      ids->pid == ids->tid ? "pid" : "tid", ids->tid, (uintmax_t)tree.children);
	task_read_command(draft->context->tasks, id, &command);
	if (command.length)
		draft_evidence(draft, "Its command line is \"%s\".", command.data);
	if (id && cgroup_of(draft->host->root, id, NULL, &folder) == 0)
		draft_evidence(draft, "Its cgroup is %s.", buf_str(&folder));
}

/* The children have exited, so the remedy moves the parent, whose affinity new ones inherit. */
static void advise_process_tree(struct draft *draft, const struct cause_parent *parent)
{
	pid_t id = task_view_id(draft->context->tasks, &parent->ids);
	struct cpuset target;
	struct task task;
	bool is_alive = task_read(draft->context->tasks, id, &task);
	struct owner_plan plan =
		owner_plan_make(draft->context, draft->candidate, is_alive ? id : 0);

	state_process_tree(draft, parent, id);
	state_owner(draft, &plan.owner, is_alive ? &task : NULL);
	if (!is_alive) {
		if (!owners_advise_after_exit(draft, &plan))
			draft_remedy(draft, "The parent has exited, so there is nothing to move.");
		return;
	}
	if (!cpuset_overlaps(&task.affinity, &draft->candidate->cpus)) {
		draft_remedy(draft,
			     "The parent runs on %s, so something pins its children as they start. "
			     "Change the command or the setting that pins them.",
			     cpuset_label(&task.affinity).text);
		return;
	}
	if (advise_if_workload(draft, &parent->ids, &task) || owners_advise(draft, &plan) ||
	    !find_target(draft, id, &task, &target))
		return;
	if (parent->ids.tid == 1) {
		draft_remedy(draft,
			     "The parent starts every service, including yours, so do not move it. "
			     "Keep the other services on %s, for example with CPUAffinity= in "
			     "their systemd units.",
			     cpuset_label(&target).text);
		return;
	}
	draft_remedy(
		draft,
		"%s the parent to %s. New children then run there too, unless they pin themselves.",
		move_words(!cpuset_overlaps(&task.affinity, &draft->housekeeping)),
		cpuset_label(&target).text);
	set_affinity(draft, KNOB_THREAD_AFFINITY, parent->ids.tid, &task, &target);
	owners_advise_lasting(draft, &plan);
}

static void advise_short_lived(struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	const struct cause *largest = draft->candidate->cause;
	struct owner_plan plan = owner_plan_make(draft->context, draft->candidate, 0);

	draft_summary(draft, "run", "Short-lived processes of %s", owner_label(&plan.owner).text);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (cause == largest)
				draft_evidence(draft, "CPU %d ran %ju of them, named \"%s\".",
					       cpu->cpu, (uintmax_t)cause->threads, cause->id.name);
	advise_unreachable(draft, &plan);
}

void rule_thread(struct draft *draft)
{
	const struct cause *cause = draft->candidate->cause;
	const struct cause_parent *parent = process_tree_root(draft->context->noise, cause);
	pid_t id = task_view_id(draft->context->tasks, &cause->id.task);
	struct task task;

	if (draft->candidate->is_whole_owner) {
		owners_write_finding(draft);
		return;
	}
	if (parent) {
		advise_process_tree(draft, parent);
		return;
	}
	if (cause_is_owners_sum(cause) && !draft->candidate->key.name[0]) {
		advise_short_lived(draft);
		return;
	}
	if (cause->threads && !cause->has_ended) {
		advise_pool(draft);
		return;
	}

	/* The id may have been reused, unless the thread has the same name or predates the run. */
	bool is_alive = !cause->has_ended && task_read(draft->context->tasks, id, &task) &&
			(task.is_kernel || str_equal(task.name, cause->id.name) ||
			 is_older_than_run(draft, &task));
	bool looks_per_cpu = !cause->id.task.tid && !owner_is_known(&cause->owner) &&
			     is_named_per_cpu(cause->id.name);
	if (is_alive ? task.is_bound : looks_per_cpu) {
		rule_apply(RULE_KERNEL_THREAD, draft);
		return;
	}

	struct owner_plan plan =
		owner_plan_make(draft->context, draft->candidate, is_alive ? id : 0);
	state_thread(draft);
	state_owner(draft, &plan.owner, is_alive ? &task : NULL);
	if (is_alive && cause->id.task.tid)
		advise_move(draft, id, &task, &plan);
	else if (!id && cause->id.task.tid && !cause->has_ended)
		draft_remedy(draft, "The thread cannot be looked up, because /proc belongs to "
				    "another PID namespace. Move it with taskset -p.");
	else
		advise_unreachable(draft, &plan);
}

void rule_quietcore(struct draft *draft)
{
	draft_summary(draft, "run", "quietcore itself");
	draft_remedy(
		draft,
		"This noise ends when quietcore exits. To keep it out of the result, %s, so that "
		"quietcore can read its trace events there.",
		noise_workload_is_named(&draft->context->noise->workload)
			? "give -H a CPU that the workload does not use"
			: "leave one CPU out of -c");
}

void rule_workload_threads(struct draft *draft)
{
	const struct cause *busiest = draft->candidate->cause;

	draft_summary(draft, "run", "The workload's other threads");
	if (busiest->threads)
		draft_evidence(draft, "The busiest were %ju threads named \"%s\".",
			       (uintmax_t)busiest->threads, busiest->id.name);
	else if (busiest->id.kind == CAUSE_THREAD)
		draft_evidence(draft, "The busiest was \"%s\".", busiest->id.name);
	draft_remedy(draft, "Several threads of the workload share a CPU. Give each "
			    "latency-critical thread a CPU of its own, or start fewer threads.");
}
