/* What each kernel event changes in the tracker's picture of the CPUs and threads. */

#include "noise/engines/passive/sched_state.h"

#define BIT(kind) (1U << (kind))

/* The thread's entry, if the thread is watched on that CPU. */
static struct thread_table_entry *find_watched(const struct sched_tracker *tracker,
					       const struct sched_tracker_cpu *cpu, pid_t host_tid)
{
	struct thread_table_entry *thread = thread_table_find(&tracker->threads, host_tid);

	if (!thread || thread->is_ignored)
		return NULL;
	return !thread->home || thread->home == cpu ? thread : NULL;
}

/*
 * The running thread's entry, if it is of the workload. A new thread of a watched process is added
 * here, because an event names a thread's process only while the thread runs.
 */
static struct thread_table_entry *recognise(struct sched_tracker *tracker,
					    const struct sched_tracker_cpu *cpu,
					    const struct trace_task *task)
{
	struct thread_table_entry *thread =
		tracker->picked.count ? thread_table_find(&tracker->threads, task->ids.host_tid)
				      : find_watched(tracker, cpu, task->ids.host_tid);

	if (thread || !task->ids.pid)
		return thread;
	if (tracker->is_member && !task->is_quietcore &&
	    tracker->is_member(tracker->member_context, task))
		return tracker_add_entry(tracker, task);
	FOR_EACH(pid, tracker->processes, tracker->process_count)
		if (*pid == task->ids.pid)
			return tracker_add_entry(tracker, task);
	return NULL;
}

/* A thread can get a name that is picked, or lose one, at any time. */
static void follow_name(struct sched_tracker *tracker, struct thread_table_entry *thread,
			const struct trace_task *task)
{
	bool has_changed = tracker->picked.count && (thread->sums.ids.tid != task->ids.tid ||
						     !str_equal(thread->sums.name, task->name));

	thread_table_learn(thread, task);
	if (has_changed)
		tracker_apply_pick(tracker, thread);
}

/* Updates the CPU's running thread, which every local event shows. */
static void learn_task(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		       const struct trace_task *task)
{
	bool was_known = cpu->is_known;
	bool is_other_task = !was_known || cpu->task.ids.host_tid != task->ids.host_tid;
	/* A thread that execs takes its process's number. */
	bool has_execed = is_other_task && cpu->running && tracker->follows_processes &&
			  task->ids.pid && cpu->running->sums.ids.pid == task->ids.pid;

	watched_cpu_count_time(tracker, cpu);
	if (is_other_task && cpu->running)
		watched_cpu_drop(tracker, cpu->running);
	if (is_other_task)
		cpu->credited_ns = tracker->now_ns;
	cpu->task = *task;
	cpu->is_known = true;

	struct thread_table_entry *thread = NULL;
	if (!cpu->running)
		thread = has_execed ? tracker_add_entry(tracker, task)
				    : recognise(tracker, cpu, task);
	if (thread)
		follow_name(tracker, thread, task);
	cpu->runs_ignored = thread && thread->is_ignored;
	if (cpu->runs_ignored)
		thread = NULL;
	if (thread && !is_other_task && !thread->was_seen)
		thread_table_add_wait(&tracker->threads, thread, &cpu->unmatched_wait_since);
	/* If a thread joins a group later, this wait was before its time there. */
	if (is_other_task || thread || tracker->is_member)
		cpu->unmatched_wait_since = (struct wait_span){ 0 };
	if (thread) {
		watched_cpu_set_running(tracker, cpu, thread);
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
	}
	/* Only now is it known that the runnable threads are waiting, and not running. */
	if (!was_known) {
		enum wait_span_start start =
			task->ids.host_tid ? WAIT_SPAN_FRESH : WAIT_SPAN_WAKING;

		gap_writer_on(&cpu->writer, tracker->now_ns);
		for (struct thread_table_entry *waiter = cpu->waiters; waiter;
		     waiter = waiter->next_waiter)
			thread_table_set_waiting(&tracker->threads, waiter, true, start,
						 tracker->now_ns);
		watched_cpu_update(tracker, cpu, start);
	}
	if (cpu->running)
		follow_name(tracker, cpu->running, task);
	if (is_other_task || thread)
		watched_cpu_write_role(tracker, cpu);
}

/* Whether a thread that is not watched may turn out to have been watched while it waited. */
static bool matches_late(const struct sched_tracker *tracker)
{
	return tracker->is_in_pid_namespace || tracker->is_member;
}

static void note_unmatched(struct sched_tracker *tracker, const struct sched_tracker_cpu *cpu,
			   pid_t host_tid, uint64_t since_ns)
{
	struct unmatched_waits_entry entry = { since_ns, cpu->writer.queue->cpu };

	if (unmatched_waits_add(&tracker->unmatched, host_tid, entry) < 0)
		tracker->error = -ENOMEM;
}

void tracker_place_newcomer(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	pid_t host_tid = thread->sums.ids.host_tid;
	struct unmatched_waits_entry wait = unmatched_waits_take(&tracker->unmatched, host_tid);

	FOR_EACH(cpu, tracker->cpus, tracker->queues->count)
		if (cpu->is_known && cpu->task.ids.host_tid == host_tid) {
			struct trace_task task = cpu->task;

			cpu->unmatched_wait_since = (struct wait_span){ 0 };
			learn_task(tracker, cpu, &task);
			return;
		}
	if (!wait.since_ns)
		return;

	const struct cpu_queue *queue = cpu_queues_find(tracker->queues, wait.cpu);
	thread->was_seen = true;
	watched_cpu_enqueue(tracker, &tracker->cpus[queue - tracker->queues->queues], thread);
}

/* Follows the waits of the threads that a switch concerns, if they are not watched so far. */
static void switch_unmatched(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     const struct trace_event *event)
{
	pid_t old = cpu->task.ids.host_tid, next = event->cause.task.host_tid;
	uint64_t since_ns = unmatched_waits_take(&tracker->unmatched, next).since_ns;

	/* A thread can be woken before it has left its CPU. */
	unmatched_waits_take(&tracker->unmatched, old);
	if (old && !cpu->running && event->state == TASK_PREEMPTED)
		note_unmatched(tracker, cpu, old, tracker->now_ns);
	if (find_watched(tracker, cpu, next))
		return;
	/* If no event began the wait, it began before the trace did. Only /proc shows such a wait,
	 * and inside a PID namespace it cannot be matched with the events. */
	if (!since_ns && tracker->is_in_pid_namespace)
		since_ns = 1;
	if (since_ns)
		cpu->unmatched_wait_since = (struct wait_span){ since_ns, tracker->now_ns, !old };
}

/* The same for a wake-up or a migration. `cpu` is NULL if the thread goes to no watched CPU. */
static void arrive_unmatched(struct sched_tracker *tracker, const struct sched_tracker_cpu *cpu,
			     const struct trace_event *event)
{
	pid_t host_tid = event->cause.task.host_tid;
	uint64_t since_ns = unmatched_waits_take(&tracker->unmatched, host_tid).since_ns;

	/*
	 * A migration neither ends a wait nor proves one, as a thread can migrate while it sleeps.
	 * In a PID namespace the entry is used only if the thread runs before it is next woken.
	 */
	if (event->type == TRACE_WAKEUP || (!since_ns && tracker->is_in_pid_namespace))
		since_ns = tracker->now_ns;
	if (cpu && since_ns)
		note_unmatched(tracker, cpu, host_tid, since_ns);
}

static void on_interrupt(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			 const struct trace_event *event)
{
	enum cause_kind kind = event->cause.kind;

	/* A handler that the new one cannot have interrupted must have lost its exit event. */
	if (event->type == TRACE_EXIT)
		cpu->interrupts &= ~BIT(kind);
	else if (kind == CAUSE_SOFTIRQ)
		cpu->interrupts = BIT(kind);
	else if (!event->has_no_exit)
		cpu->interrupts = BIT(kind) | (cpu->interrupts &
					       (kind == CAUSE_NMI ? ~0U : BIT(CAUSE_SOFTIRQ)));
	watched_cpu_update(tracker, cpu,
			   kind == CAUSE_SOFTIRQ ? WAIT_SPAN_FOLLOW_UP : WAIT_SPAN_FRESH);
}

static void on_switch(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		      struct trace_event *event)
{
	struct thread_table_entry *old = cpu->running,
				  *next = find_watched(tracker, cpu, event->cause.task.host_tid);
	bool was_idle = !cpu->task.ids.host_tid;

	cpu->unmatched_wait_since = (struct wait_span){ 0 };
	if (matches_late(tracker))
		switch_unmatched(tracker, cpu, event);
	if (old)
		watched_cpu_unlink(tracker, old);
	if (old && event->state == TASK_PREEMPTED)
		watched_cpu_link_waiter(tracker, cpu, old, WAIT_SPAN_FOLLOW_UP);
	else if (old)
		thread_table_set_waiting(&tracker->threads, old, false, WAIT_SPAN_FRESH,
					 tracker->now_ns);
	cpu->interrupts = 0;
	cpu->task = (struct trace_task){ .ids = event->cause.task,
					 .cgroup_id = event->cause.cgroup_id };
	STR_COPY(cpu->task.name, event->cause.name);
	cpu->runs_ignored = !next && tracker->picked.count &&
			    thread_table_find(&tracker->threads, event->cause.task.host_tid);
	if (next) {
		if (next->sums.ids.tid)
			event->cause.task = next->sums.ids;
		/* Threads that take turns would otherwise make one endless gap. */
		if (next->on == cpu)
			watched_cpu_set_waiting(tracker, cpu, false, WAIT_SPAN_FRESH);
		watched_cpu_set_running(tracker, cpu, next);
	}
	if (was_idle && cpu->waiters)
		watched_cpu_end_waking(cpu);
	watched_cpu_label_task(cpu, &cpu->task);
	event->is_to_measuring = cpu->task.is_measuring;
	event->cause.is_workload = cpu->task.is_workload;
	cpu_queues_push(tracker->queues, cpu->writer.queue, event);
	watched_cpu_update(tracker, cpu, next ? WAIT_SPAN_FRESH : WAIT_SPAN_FOLLOW_UP);
	if (!cpu->task.ids.host_tid && cpu->waiters)
		watched_cpu_write_role(tracker, cpu);
	if (old && event->state == TASK_ENDED) {
		old->sums.has_ended = true;
		watched_cpu_retire(tracker, old);
	}
}

static void on_local(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		     const struct trace_event *original)
{
	struct trace_event event = *original;

	learn_task(tracker, cpu, &event.task);
	if (event.type == TRACE_ROLE)
		return;
	if (event.type == TRACE_SWITCH)
		busiest_thread_choose(tracker, cpu);
	watched_cpu_label_task(cpu, &event.task);
	event.time_ns = tracker->now_ns;
	if (event.type == TRACE_SWITCH) {
		on_switch(tracker, cpu, &event);
		return;
	}
	cpu_queues_push(tracker->queues, cpu->writer.queue, &event);
	if (event.type == TRACE_ENTER || event.type == TRACE_EXIT)
		on_interrupt(tracker, cpu, &event);
}

/*
 * The state of the CPU's threads is unknown after a loss, so nothing is measured until an event
 * shows which thread runs.
 */
static void on_loss(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		    const struct trace_event *event)
{
	watched_cpu_count_time(tracker, cpu);
	cpu->is_known = false;
	cpu->is_losing = event->type == TRACE_LOST_BEGIN;
	cpu->interrupts = 0;
	while (cpu->running || cpu->waiters) {
		struct thread_table_entry *thread = cpu->running ? cpu->running : cpu->waiters;
		watched_cpu_drop(tracker, thread);
		thread->was_seen = false;
	}
	if (cpu->wait_span.since_ns &&
	    wait_span_counts(&cpu->wait_span, 0, tracker->threads.waking_limit_ns))
		gap_writer_gap(&cpu->writer, cpu->wait_span.since_ns, cpu->wait_span.until_ns);
	cpu->wait_span = (struct wait_span){ 0 };
	cpu_queues_mark(tracker->queues, cpu->writer.queue, event->type, tracker->now_ns);
	gap_writer_off(&cpu->writer, tracker->now_ns);
	if (tracker->now_ns > tracker->threads.window.start_ns &&
	    !cpu->writer.queue->result->caveat[0])
		gap_writer_note_break(&cpu->writer, "trace events were lost", tracker->now_ns);
}

/* After lost events, the thread may have last been seen on a CPU that is not watched. */
static void note_departure(struct sched_tracker *tracker, const struct thread_table_entry *thread)
{
	const struct cpu_queue *last = cpu_queues_find(tracker->queues, thread->sums.cpu);
	struct sched_tracker_cpu *cpu = thread->on;

	if (!cpu && last && thread->sums.run_ns)
		cpu = &tracker->cpus[last - tracker->queues->queues];
	if (cpu && tracker->now_ns > tracker->threads.window.start_ns)
		gap_writer_note_break(&cpu->writer, "a watched thread left for a CPU outside -c",
				      tracker->now_ns);
}

static void on_arrival(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		       const struct trace_event *event)
{
	struct thread_table_entry *thread =
		thread_table_find(&tracker->threads, event->cause.task.host_tid);
	bool counts = thread && cpu && !cpu->is_losing && (!thread->home || thread->home == cpu);

	if (!thread && matches_late(tracker))
		arrive_unmatched(tracker, cpu, event);
	if (!thread || thread->is_ignored || (event->type == TRACE_RUNNABLE && thread->was_seen))
		return;
	thread->was_seen = true;
	if (event->type == TRACE_MIGRATE && !cpu && !thread->home)
		note_departure(tracker, thread);
	/* A thread can be woken before it has left its CPU, and can migrate while it sleeps. */
	if (event->type == TRACE_MIGRATE ? !thread->on : cpu && thread->on == cpu)
		return;
	if (!counts) {
		watched_cpu_drop(tracker, thread);
		return;
	}
	if (event->type == TRACE_WAKEUP)
		thread->woken_ns = tracker->now_ns;
	watched_cpu_enqueue(tracker, cpu, thread);
}

static void on_any_loss(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			const struct trace_event *event)
{
	/* The ends of these waits may be lost. In a PID namespace, a missing wait is an older one.
	 */
	if (!tracker->is_in_pid_namespace)
		unmatched_waits_free(&tracker->unmatched);
	if (cpu) {
		on_loss(tracker, cpu, event);
		return;
	}
	/* A loss on a CPU that is not watched may hide a wake-up or a migration to any of ours. */
	FOR_EACH(each, tracker->cpus, tracker->queues->count)
		on_loss(tracker, each, event);
}

void sched_tracker_feed(struct sched_tracker *tracker, const struct trace_event *event)
{
	struct cpu_queue *queue = cpu_queues_find(tracker->queues, event->cpu);
	struct sched_tracker_cpu *cpu =
		queue ? &tracker->cpus[queue - tracker->queues->queues] : NULL;

	tracker->now_ns = MAX(tracker->now_ns, event->time_ns);
	switch (event->type) {
	case TRACE_FORK:
		if (tracker->follows_processes && recognise(tracker, NULL, &event->task))
			tracker_add_entry(tracker,
					  &(struct trace_task){ .ids = event->cause.task });
		break;
	case TRACE_WAKEUP:
		cpu_queues_push(tracker->queues, queue, event);
		on_arrival(tracker, cpu, event);
		break;
	case TRACE_MIGRATE:
	case TRACE_RUNNABLE:
		on_arrival(tracker, cpu, event);
		break;
	case TRACE_WAKING:
	case TRACE_IPI_SENT:
		cpu_queues_push(tracker->queues, queue, event);
		break;
	case TRACE_TICK_STOP:
	case TRACE_STEAL:
		if (cpu && !cpu->is_losing)
			cpu_queues_push(tracker->queues, queue, event);
		break;
	case TRACE_FAULT:
	case TRACE_MINOR_FAULT_END:
	case TRACE_MAJOR_FAULT_END:
		if (cpu && cpu->running)
			thread_table_note_fault(&tracker->threads, cpu->running, event);
		break;
	case TRACE_LOST_BEGIN:
	case TRACE_LOST_END:
		on_any_loss(tracker, cpu, event);
		break;
	case TRACE_ROLE:
	case TRACE_ENTER:
	case TRACE_EXIT:
	case TRACE_SWITCH:
	case TRACE_FUNCTION:
	case TRACE_SAMPLE:
	case TRACE_SOFTIRQ_RAISE:
		if (cpu && !cpu->is_losing)
			on_local(tracker, cpu, event);
		break;
	default:
		break;
	}
}
