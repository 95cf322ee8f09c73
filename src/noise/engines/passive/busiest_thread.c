/*
 * Chooses the thread to watch on each CPU, when no process was named: the busiest one. The choice
 * never changes while the watched thread waits, or a long gap would end itself. The exception is a
 * job that comes to a CPU where something else is watched.
 */

#include "noise/engines/passive/sched_state.h"
#include "result/owner_table.h"

/* How long another thread must have been the busiest, to replace one that is still active. */
#define CHALLENGE_NS NS_PER_S
/* A thread is active if it has run this long in about the last second. */
#define ACTIVE_NS (100 * NS_PER_US)
/* A job's thread has come to stay if it has run this long in that time. */
#define JOB_ARRIVED_NS (10 * NS_PER_MS)

static bool is_preferred(const struct sched_tracker_cpu *cpu, const struct task_ids *ids)
{
	const struct task_ids *preferred = &cpu->writer.queue->preferred;

	return preferred->host_tid ? preferred->host_tid == ids->host_tid
				   : preferred->tid && preferred->tid == ids->tid;
}

/*
 * Whether the running thread replaces the watched one. It must lead by a quarter for a second, so
 * that a control loop that mostly sleeps is not replaced by what disturbs it.
 */
static bool wins_over(const struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		      pid_t host_tid)
{
	uint64_t own_ns = cpu_share_of(&cpu->share, cpu->busiest->sums.ids.host_tid);
	bool leads = cpu_share_of(&cpu->share, host_tid) > own_ns / 4 * 5;
	bool is_early = tracker->now_ns < tracker->threads.window.start_ns;
	bool is_due = own_ns < ACTIVE_NS || is_early;

	if (is_preferred(cpu, &cpu->task.ids))
		return true;
	if (is_preferred(cpu, &cpu->busiest->sums.ids) && (is_early || own_ns >= ACTIVE_NS))
		return false;
	if (leads && cpu->challenger != host_tid)
		cpu->takeover_ns = tracker->now_ns + (is_due ? 0 : CHALLENGE_NS);
	if (leads || cpu->challenger == host_tid)
		cpu->challenger = leads ? host_tid : 0;
	return leads && tracker->now_ns >= cpu->takeover_ns;
}

static bool is_of_job(const struct sched_tracker *tracker, const struct task_ids *ids)
{
	const struct owner_table *owners = tracker->queues->owner_table;
	const struct owner_table_cgroup *cgroup = owner_table_find(
		owners, owner_table_cgroup_id(owners, &(struct cause_id){ .task = *ids }));

	return cgroup && str_equal(cgroup->owner.kind, "job");
}

/* Whether the thread that runs, and is not the watched one, takes its place. */
static bool takes_over(const struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	const struct task_ids *old = cpu->busiest ? &cpu->busiest->sums.ids : NULL;
	pid_t host_tid = cpu->task.ids.host_tid;

	if (old && tracker->prefers_jobs) {
		bool is_job = is_of_job(tracker, &cpu->task.ids), was_job = is_of_job(tracker, old);

		if (is_job && !was_job && cpu_share_of(&cpu->share, host_tid) >= JOB_ARRIVED_NS)
			return true;
		if (was_job && !is_job && cpu_share_of(&cpu->share, old->host_tid) >= ACTIVE_NS)
			return false;
	}
	if (cpu->waiters && tracker->now_ns > tracker->threads.window.start_ns)
		return false;
	return !old || wins_over(tracker, cpu, host_tid);
}

void busiest_thread_choose(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	pid_t host_tid = cpu->task.ids.host_tid;
	uint64_t ns = tracker->now_ns - cpu->credited_ns;
	struct thread_table_entry *old = cpu->busiest;

	cpu->credited_ns = tracker->now_ns;
	if (tracker->follows_processes || !cpu->is_known || !host_tid || cpu->task.is_quietcore)
		return;
	cpu_share_add(&cpu->share, host_tid, ns, tracker->now_ns);
	if (cpu->running || !takes_over(tracker, cpu))
		return;
	cpu->challenger = 0;
	cpu->writer.queue->result->passive.thread_changes +=
		cpu->writer.queue->result->passive.busy_ns > 0;
	if (old)
		watched_cpu_retire(tracker, old);

	struct thread_table_entry *thread = tracker_add_entry(tracker, &cpu->task);
	if (!thread)
		return;
	if (thread->home)
		thread->home->busiest = NULL;
	thread->home = cpu;
	cpu->busiest = thread;
	watched_cpu_set_running(tracker, cpu, thread);
	watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
	watched_cpu_write_role(tracker, cpu);
}
