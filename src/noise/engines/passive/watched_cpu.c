/*
 * Keeps each CPU's running and waiting threads, and writes a gap whenever a watched thread wants
 * the CPU and does not have it.
 */

#include <utlist.h>

#include "noise/engines/passive/sched_state.h"
#include "noise/stream/workload.h"

/* A wake-up on an idle CPU becomes a gap once interrupts have delayed it for this long. */
#define WAKING_INTERRUPT_LIMIT_NS (100 * NS_PER_US)
/* The time in which a new thread is expected to name itself. */
#define NAMING_NS (100 * NS_PER_MS)

static void stop_watching(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	watched_cpu_drop(tracker, thread);
	thread_set_remove(&tracker->queues->targets.workload, thread->sums.ids.host_tid);
	if (tracker->stalls)
		stall_tracker_release(tracker->stalls, &thread->sums);
	if (tracker->wakeups)
		wakeup_tracker_release(tracker->wakeups, &thread->sums);
}

void tracker_apply_pick(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	struct noise_thread *sums = &thread->sums;
	bool is_picked = workload_picks(&tracker->picked, &sums->ids, sums->name);

	/* A new thread has its creator's name, until it gives itself another. Any other stays
	 * picked. */
	if (!thread->is_ignored && (!thread->is_new || sums->stalls.times.lifetime_ns > NAMING_NS))
		return;
	if (is_picked && thread->is_ignored) {
		thread_set_add(&tracker->queues->targets.workload, sums->ids.host_tid);
		if (tracker->stalls)
			stall_tracker_watch(tracker->stalls, sums);
	} else if (!is_picked && !thread->is_ignored) {
		struct noise_thread fresh = { sums->ids, .cpu = sums->cpu };

		stop_watching(tracker, thread);
		noise_thread_free(sums);
		STR_COPY(fresh.name, sums->name);
		*sums = fresh;
		thread->wait_span = (struct wait_span){ 0 };
	}
	thread->is_ignored = !is_picked;
}

struct thread_table_entry *tracker_add_entry(struct sched_tracker *tracker,
					     const struct trace_task *task)
{
	struct thread_table_entry *thread =
		thread_table_find(&tracker->threads, task->ids.host_tid);

	if (thread)
		return thread;
	thread = thread_table_add(&tracker->threads, task);
	if (!thread) {
		tracker->error = -ENOMEM;
		return NULL;
	}
	thread->is_ignored = true;
	thread->is_new = !task->name[0];
	tracker_apply_pick(tracker, thread);
	return thread;
}

void watched_cpu_label_task(const struct sched_tracker_cpu *cpu, struct trace_task *task)
{
	task->is_measuring = cpu->running && !cpu->waiters;
	task->is_workload =
		cpu->running || cpu->runs_ignored ||
		(cpu->busiest && task->ids.pid && cpu->busiest->sums.ids.pid == task->ids.pid);
}

void watched_cpu_write_role(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	bool is_waking =
		cpu->wait_span.is_waking && wait_span_lasts(&cpu->wait_span) && !tracker->has_quota;
	struct trace_event event = { tracker->now_ns, TRACE_ROLE, .task = cpu->task,
				     .cause.kind = is_waking ? CAUSE_UNEXPLAINED : CAUSE_THROTTLE };

	watched_cpu_label_task(cpu, &event.task);
	if (cpu->is_known)
		cpu_queues_push(tracker->queues, cpu->writer.queue, &event);
}

void watched_cpu_end_waking(struct sched_tracker_cpu *cpu)
{
	cpu->wait_span.is_waking &= !wait_span_lasts(&cpu->wait_span);
	for (struct thread_table_entry *thread = cpu->waiters; thread; thread = thread->next_waiter)
		thread->wait_span.is_waking = false;
}

void watched_cpu_count_time(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	uint64_t ns =
		noise_window_overlap(&tracker->threads.window, cpu->counted_ns, tracker->now_ns);

	if (cpu->running)
		cpu->running->sums.run_ns += ns;
	if (cpu->running || (cpu->waiters && cpu->is_known))
		cpu->writer.queue->result->passive.busy_ns += ns;
	if (!cpu->waiters || !cpu->wait_span.is_waking) {
		cpu->waking_interrupt_ns = 0;
	} else if (cpu->interrupts) {
		cpu->waking_interrupt_ns += tracker->now_ns - cpu->counted_ns;
		if (cpu->waking_interrupt_ns >= WAKING_INTERRUPT_LIMIT_NS)
			watched_cpu_end_waking(cpu);
	}
	cpu->counted_ns = tracker->now_ns;
}

void watched_cpu_set_waiting(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     bool is_waiting, enum wait_span_start start)
{
	struct wait_span done = wait_span_set(&cpu->wait_span, is_waiting, start, tracker->now_ns);

	if (wait_span_counts(&done, 0, tracker->threads.waking_limit_ns))
		gap_writer_gap(&cpu->writer, done.since_ns, done.until_ns);
}

void watched_cpu_update(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			enum wait_span_start start)
{
	watched_cpu_set_waiting(
		tracker, cpu, (cpu->waiters && cpu->is_known) || (cpu->running && cpu->interrupts),
		start);
	if (cpu->running)
		thread_table_set_waiting(&tracker->threads, cpu->running, cpu->interrupts, start,
					 tracker->now_ns);
}

void watched_cpu_unlink(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	struct sched_tracker_cpu *cpu = MOVE(thread->on);

	if (!cpu)
		return;
	watched_cpu_count_time(tracker, cpu);
	if (cpu->running == thread)
		cpu->running = NULL;
	else
		DL_DELETE2(cpu->waiters, thread, previous_waiter, next_waiter);
}

/* Unlinks the thread, and updates the CPU that it was on. */
static void withdraw(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	struct sched_tracker_cpu *cpu = thread->on;

	watched_cpu_unlink(tracker, thread);
	if (cpu) {
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
		watched_cpu_write_role(tracker, cpu);
	}
}

void watched_cpu_drop(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	withdraw(tracker, thread);
	thread_table_set_waiting(&tracker->threads, thread, false, WAIT_SPAN_FRESH,
				 tracker->now_ns);
	thread->woken_ns = 0;
}

void watched_cpu_retire(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	if (!thread->is_ignored)
		stop_watching(tracker, thread);
	if (thread->home)
		thread->home->busiest = NULL;
	/* The thread's number may now go to another process. */
	FOR_EACH(pid, tracker->processes, tracker->process_count)
		if (*pid == thread->sums.ids.tid)
			*pid = 0;
	if (thread_table_retire(&tracker->threads, thread, tracker->now_ns) < 0)
		tracker->error = -ENOMEM;
}

void watched_cpu_link_waiter(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     struct thread_table_entry *thread, enum wait_span_start start)
{
	thread->on = cpu;
	DL_PREPEND2(cpu->waiters, thread, previous_waiter, next_waiter);
	thread_table_set_waiting(&tracker->threads, thread, cpu->is_known, start, tracker->now_ns);
}

void watched_cpu_enqueue(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			 struct thread_table_entry *thread)
{
	enum wait_span_start start = cpu->task.ids.host_tid ? WAIT_SPAN_FRESH : WAIT_SPAN_WAKING;

	withdraw(tracker, thread);
	watched_cpu_count_time(tracker, cpu);
	watched_cpu_link_waiter(tracker, cpu, thread, start);
	watched_cpu_update(tracker, cpu, start);
	if (!cpu->task.ids.host_tid || cpu->running)
		watched_cpu_write_role(tracker, cpu);
}

/* Reports a wait that began before the CPU's current gap, as no one gap shows its length. */
static void write_wait(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		       const struct thread_table_entry *thread)
{
	struct trace_event event = { tracker->now_ns, TRACE_WAIT, .cause.task = thread->sums.ids,
				     .runtime_ns = noise_window_overlap(&tracker->threads.window,
									thread->wait_span.since_ns,
									tracker->now_ns) };

	if (wait_span_lasts(&thread->wait_span) &&
	    thread->wait_span.since_ns < cpu->wait_span.since_ns) {
		STR_COPY(event.cause.name, thread->sums.name);
		cpu_queues_push(tracker->queues, cpu->writer.queue, &event);
	}
}

void watched_cpu_set_running(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			     struct thread_table_entry *thread)
{
	write_wait(tracker, cpu, thread);
	if (thread->on == cpu)
		watched_cpu_unlink(tracker, thread);
	else
		withdraw(tracker, thread);
	thread->on = cpu;
	thread->was_seen = true;
	cpu->running = thread;
	thread_table_arrive(&tracker->threads, thread, cpu->writer.queue->cpu, tracker->now_ns);
}
