/* Finds the watched threads in /proc and the cgroups, and what becomes of them. */

#include <sched.h>
#include <string.h>

#include "host/priority.h"
#include "noise/engines/passive/internal.h"
#include "noise/stream/workload.h"
#include "result/owner_table.h"
#include "trace/clock.h"

struct search {
	struct passive *passive;
	uint64_t since_ns;
};

static void add_runnable(struct passive *passive, pid_t host_tid, int cpu, uint64_t since_ns)
{
	passive_queue_event(passive, &(struct trace_event){ since_ns, TRACE_RUNNABLE, cpu,
							    .cause.task.host_tid = host_tid });
}

/* In a PID namespace, a thread's number on the host shows only once it runs. */
static void take_thread(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct passive *passive = search->passive;
	struct trace_task known = { .ids = { id, pid, id } };

	if (pid == passive->setup->tasks->our_id)
		return;
	if (id == pid && !passive->has_started && !passive->membership.folder)
		sched_tracker_add_process(passive->tracker, pid);
	if (passive->setup->tasks->in_pid_namespace || task->state == 'Z')
		return;
	STR_COPY(known.name, task->name);
	sched_tracker_add_thread(passive->tracker, &known, task->cpu);
	if (task->state == 'R')
		add_runnable(passive, id, task->cpu, search->since_ns);
	else if (passive->stalls &&
		 workload_picks(&passive->setup->options.passive.picked, &known.ids, known.name))
		passive_note_asleep(passive, id, task);
}

static enum sched_tracker_fate recheck_thread(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;
	uint64_t since_ns = clock_ns(NOISE_CLOCK);
	struct task task;

	if (task_read(passive->setup->tasks, task_view_id(passive->setup->tasks, &thread->ids),
		      &task) &&
	    task.state == 'R')
		add_runnable(passive, thread->ids.host_tid, task.cpu, since_ns);
	return SCHED_TRACKER_STAYS;
}

/* Looks in /proc for runnable threads, as no event shows a thread that is already waiting. */
static void find_threads(struct passive *passive)
{
	struct search search = { passive, clock_ns(NOISE_CLOCK) };

	if (workload_is_named(&passive->setup->options.passive))
		workload_for_each_thread(&passive->setup->options.passive, passive->setup->tasks,
					 take_thread, &search);
	else
		sched_tracker_visit(passive->tracker, search.since_ns, recheck_thread, passive);
}

static bool has_exited(pid_t tid)
{
	return tid && sched_getscheduler(tid) < 0 && errno == ESRCH;
}

/* A process's threads have its quota, unless the cgroup holds them apart, as libvirt's does. */
static bool may_have_own_quota(const struct passive *passive, const struct task_ids *ids)
{
	return !workload_is_named(&passive->setup->options.passive) || ids->tid == ids->pid ||
	       membership_folder_of(&passive->membership, ids->tid) !=
		       membership_folder_of(&passive->membership, ids->pid);
}

static void read_policy(struct noise_thread *thread)
{
	struct priority priority;

	if (!thread->ids.tid || !priority_read(thread->ids.tid, &priority))
		return;
	STR_COPY(thread->policy, priority_policy_name(&priority));
	thread->priority = priority.level;
}

/* Follows the CPU quota and the policy of a thread that lives. */
static enum sched_tracker_fate check_thread(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;

	/* A cgroup's events are held back for longer, so check_member decides on its threads. */
	if (!passive->membership.folder && has_exited(thread->ids.tid))
		return SCHED_TRACKER_HAS_EXITED;
	if (passive->stalls)
		read_policy(thread);
	if (may_have_own_quota(passive, &thread->ids))
		quotas_follow(&passive->quotas, task_view_id(passive->setup->tasks, &thread->ids));
	return SCHED_TRACKER_STAYS;
}

static bool is_member(void *membership, const struct trace_task *task)
{
	return membership_has(membership, task);
}

static enum sched_tracker_fate check_member(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;
	pid_t tid = task_view_id(passive->setup->tasks, &thread->ids);

	if (!tid || membership_folder_of(&passive->membership, tid))
		return SCHED_TRACKER_STAYS;
	if (has_exited(tid))
		return SCHED_TRACKER_HAS_EXITED;
	/* Its sums are from its time here, and not from where it has gone. */
	STR_COPY(thread->cgroup, passive->result->workload.cgroup);
	thread->owner = passive->result->workload.owner;
	return SCHED_TRACKER_HAS_LEFT;
}

/* A thread that cannot be listed may be on any CPU. */
static void note_unlisted(struct passive *passive)
{
	const struct cgroup_threads *threads = &passive->membership.latest;

	FOR_EACH(queue, passive->queues->queues, passive->queues->count) {
		if (threads->error)
			STR_FORMAT(queue->result->caveat,
				   "a part of the cgroup could not be read: %s",
				   threads->error == -E2BIG ? "it has too many descendants"
							    : strerror(-threads->error));
		else if (threads->has_hidden)
			STR_COPY(queue->result->caveat,
				 "some threads of the cgroup are outside our PID namespace");
	}
}

int passive_follow_cgroup(struct passive *passive)
{
	struct membership *membership = &passive->membership;
	struct task task;
	int rc = membership_update(membership);

	if (rc < 0)
		return rc;
	note_unlisted(passive);
	FOR_EACH(member, membership->latest.members, membership->latest.count) {
		if (cgroup_threads_folder_of(&membership->earlier, member->id))
			continue;

		struct search search = { passive, clock_ns(NOISE_CLOCK) };
		if (task_read(passive->setup->tasks, member->id, &task))
			take_thread(&search, task.process, member->id, &task);
	}
	sched_tracker_visit(passive->tracker, clock_ns(NOISE_CLOCK), check_member, passive);
	passive->result->workload.has_ended =
		membership_is_empty(membership) && !sched_tracker_thread_count(passive->tracker);
	return 0;
}

void passive_name_quota(struct passive *passive)
{
	const char *folder = quotas_most_throttled(&passive->quotas);

	if (folder)
		cgroup_find_quota(passive->setup->tasks->root, folder, &passive->result->quota);
}

void passive_check_threads(struct passive *passive)
{
	struct task task;

	if (passive->setup->options.passive.pid)
		quotas_follow(&passive->quotas, passive->setup->options.passive.pid);
	sched_tracker_visit(passive->tracker, clock_ns(NOISE_CLOCK), check_thread, passive);
	passive->result->throttled_ns = quotas_read(&passive->quotas);
	if (passive->result->throttled_ns)
		sched_tracker_note_quota(passive->tracker);
	if (passive->result->throttled_ns && passive->stalls)
		stall_tracker_note_quota(passive->stalls);
	passive_name_quota(passive);
	if (passive->has_lost)
		find_threads(passive);
	passive->has_lost = false;
	if (passive->setup->options.passive.pid)
		passive->result->workload.has_ended =
			!sched_tracker_thread_count(passive->tracker) &&
			!task_read(passive->setup->tasks, passive->setup->options.passive.pid,
				   &task);
}

static void complete_thread(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;

	if (passive->stalls && !thread->has_ended)
		read_policy(thread);
	if (thread->cgroup[0])
		return;

	const struct owner_table_cgroup *cgroup =
		owner_table_of_thread(passive->result->owner_table, &thread->ids);
	if (!cgroup)
		return;
	STR_COPY(thread->cgroup, cgroup->path);
	thread->owner = cgroup->owner;
	/* A job's user was found at the start, and cannot be once its processes have gone. */
	const struct owner *known = &passive->result->workload.owner;
	if (!thread->owner.user[0] && str_equal(thread->owner.kind, known->kind) &&
	    str_equal(thread->owner.name, known->name))
		STR_COPY(thread->owner.user, known->user);
}

int passive_find_workload(struct passive *passive)
{
	pid_t pid = passive->setup->options.passive.pid;

	sched_tracker_set_completer(passive->tracker, complete_thread, passive);
	if (passive->membership.folder) {
		sched_tracker_follow_group(passive->tracker, is_member, &passive->membership);
		return passive_follow_cgroup(passive);
	}
	if (pid) {
		sched_tracker_add_process(passive->tracker, pid);
		find_threads(passive);
	}
	return 0;
}

/* Inside a PID namespace, a thread that never ran cannot be matched with its events. */
static void check_unseen(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct passive *passive = context;
	struct cpu_queue *queue = cpu_queues_find(passive->queues, task->cpu);

	if (task->state != 'R' || !queue || pid == passive->setup->tasks->our_id ||
	    sched_tracker_knows_thread(passive->tracker, id))
		return;
	STR_FORMAT(queue->result->caveat,
		   "thread \"%s\", %d, never got its CPU, and inside a PID namespace such a wait "
		   "cannot be timed",
		   task->name, id);
}

void passive_note_unseen(struct passive *passive)
{
	const struct noise_setup *setup = passive->setup;

	if (setup->tasks->in_pid_namespace)
		workload_for_each_thread(&setup->options.passive, setup->tasks, check_unseen,
					 passive);
}
