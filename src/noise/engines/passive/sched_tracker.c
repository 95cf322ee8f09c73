#include "noise/engines/passive/sched_tracker.h"

#include <utlist.h>

#include "noise/engines/passive/cpu_share.h"
#include "noise/engines/passive/unmatched_waits.h"
#include "noise/stream/gap_writer.h"

#define BIT(kind) (1U << (kind))
/* Interrupts that hold up a wake-up on an idle CPU for this long make a gap of it. */
#define WAKING_INTERRUPT_LIMIT_NS (100 * NS_PER_US)

/* How long another thread must have used a CPU most, to replace a main user that is still active.
 */
#define CHALLENGE_NS NS_PER_S
#define ACTIVE_NS (100 * NS_PER_US)

struct sched_tracker_cpu {
	struct gap_writer writer;
	bool is_known; /* `task` is what runs */
	bool is_losing;
	struct trace_task task;
	unsigned interrupts; /* a bit for each kind that is running */
	struct thread_table_entry *running, *waiters;
	struct wait_span wait_span;
	uint64_t counted_ns, waking_interrupt_ns;
	struct wait_span
		unmatched_wait_since; /* of `task`, if it is not known yet whether it is watched */

	struct thread_table_entry *busiest;
	struct cpu_share share;
	uint64_t credited_ns;
	pid_t challenger;
	uint64_t takeover_ns;
};

struct sched_tracker {
	struct cpu_queues *queues;
	struct sched_tracker_cpu *cpus; /* one for each lane */
	struct thread_table threads;
	pid_t *processes;
	size_t process_count;
	bool follows_processes, has_quota, is_in_pid_namespace;
	struct unmatched_waits unmatched;
	uint64_t now_ns;
};

struct sched_tracker *sched_tracker_new(struct cpu_queues *queues, struct noise_result *result,
					uint64_t threshold_ns)
{
	AUTO_FREE struct sched_tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker || !(tracker->cpus = calloc(queues->count + 1, sizeof(*tracker->cpus))))
		return NULL;
	tracker->queues = queues;
	tracker->threads.result = result;
	tracker->threads.threshold_ns = threshold_ns;
	tracker->threads.waking_limit_ns = WAIT_SPAN_WAKING_LIMIT_NS;
	for (size_t i = 0; i < queues->count; i++)
		tracker->cpus[i].writer =
			(struct gap_writer){ queues, &queues->queues[i], threshold_ns,
					     .is_exact = true, .is_on = true };
	sched_tracker_set_window(tracker, &(struct noise_window){ NOISE_NEVER, NOISE_NEVER });
	return MOVE(tracker);
}

void sched_tracker_set_window(struct sched_tracker *tracker, const struct noise_window *window)
{
	tracker->threads.window = *window;
	FOR_EACH(cpu, tracker->cpus, tracker->queues->count)
		cpu->writer.window = *window;
}

void sched_tracker_set_limit(struct sched_tracker *tracker, uint64_t limit_ns)
{
	tracker->threads.waking_limit_ns = MIN(limit_ns ?: UINT64_MAX, WAIT_SPAN_WAKING_LIMIT_NS);
}

void sched_tracker_expect_pid_namespace(struct sched_tracker *tracker)
{
	tracker->is_in_pid_namespace = true;
}

void sched_tracker_note_quota(struct sched_tracker *tracker)
{
	tracker->has_quota = true;
}

void sched_tracker_add_process(struct sched_tracker *tracker, pid_t pid)
{
	pid_t *place = ARRAY_PUSH(tracker->processes, tracker->process_count);

	tracker->follows_processes = true;
	tracker->queues->failed |= !place;
	if (place)
		*place = pid;
}

static struct thread_table_entry *tracker_add_entry(struct sched_tracker *tracker,
						    const struct trace_task *task)
{
	struct thread_table_entry *thread = thread_table_find(&tracker->threads, task->ids.host_tid)
						    ?: thread_table_add(&tracker->threads, task);

	tracker->queues->failed |= !thread;
	return thread;
}

void sched_tracker_add_thread(struct sched_tracker *tracker, const struct trace_task *task, int cpu)
{
	struct thread_table_entry *thread = tracker_add_entry(tracker, task);

	if (thread && !thread->was_seen)
		thread->sums.cpu = cpu;
}

static struct thread_table_entry *find_watched(const struct sched_tracker *tracker,
					       const struct sched_tracker_cpu *cpu, pid_t host_tid)
{
	struct thread_table_entry *thread = thread_table_find(&tracker->threads, host_tid);

	return thread && (!thread->home || thread->home == cpu) ? thread : NULL;
}

/* The running thread, if it is watched. Its process shows only while it runs. */
static struct thread_table_entry *recognise(struct sched_tracker *tracker,
					    const struct sched_tracker_cpu *cpu,
					    const struct trace_task *task)
{
	struct thread_table_entry *thread = find_watched(tracker, cpu, task->ids.host_tid);

	FOR_EACH(pid, tracker->processes, thread || !task->ids.pid ? 0 : tracker->process_count)
		if (*pid == task->ids.pid)
			return tracker_add_entry(tracker, task);
	return thread;
}

static void watched_cpu_label_task(const struct sched_tracker_cpu *cpu, struct trace_task *task)
{
	task->is_measuring = cpu->running && !cpu->waiters;
	task->is_workload = cpu->running || (cpu->busiest && task->ids.pid &&
					     cpu->busiest->sums.ids.pid == task->ids.pid);
}

/* Tells attribution who runs and in what role, and whose time it is if the CPU idles. */
static void watched_cpu_write_role(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	bool is_waking =
		cpu->wait_span.is_waking && wait_span_lasts(&cpu->wait_span) && !tracker->has_quota;
	struct trace_event event = { tracker->now_ns, TRACE_ROLE, .task = cpu->task,
				     .cause.kind = is_waking ? CAUSE_UNEXPLAINED : CAUSE_THROTTLE };

	watched_cpu_label_task(cpu, &event.task);
	if (cpu->is_known)
		cpu_queues_push(tracker->queues, cpu->writer.queue, &event);
}

static void watched_cpu_end_waking(struct sched_tracker_cpu *cpu)
{
	cpu->wait_span.is_waking &= !wait_span_lasts(&cpu->wait_span);
	for (struct thread_table_entry *thread = cpu->waiters; thread; thread = thread->next_waiter)
		thread->wait_span.is_waking = false;
}

/* Comes before every change to the CPU. */
static void watched_cpu_count_time(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	uint64_t ns =
		noise_window_overlap(&tracker->threads.window, cpu->counted_ns, tracker->now_ns);

	if (cpu->running)
		cpu->running->sums.run_ns += ns;
	if (cpu->running || (cpu->waiters && cpu->is_known))
		cpu->writer.queue->result->passive.busy_ns += ns;
	if (!cpu->waiters || !cpu->wait_span.is_waking)
		cpu->waking_interrupt_ns = 0;
	else if (cpu->interrupts &&
		 (cpu->waking_interrupt_ns += tracker->now_ns - cpu->counted_ns) >=
			 WAKING_INTERRUPT_LIMIT_NS)
		watched_cpu_end_waking(cpu);
	cpu->counted_ns = tracker->now_ns;
}

static void set_waiting(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			bool is_waiting, enum wait_span_start start)
{
	struct wait_span done = wait_span_set(&cpu->wait_span, is_waiting, start, tracker->now_ns);

	if (wait_span_counts(&done, 0, tracker->threads.waking_limit_ns))
		gap_writer_gap(&cpu->writer, done.since_ns, done.until_ns);
}

/* Comes after every change to the CPU. */
static void watched_cpu_update(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			       enum wait_span_start start)
{
	set_waiting(tracker, cpu,
		    (cpu->waiters && cpu->is_known) || (cpu->running && cpu->interrupts), start);
	if (cpu->running)
		thread_table_set_waiting(&tracker->threads, cpu->running, cpu->interrupts, start,
					 tracker->now_ns);
}

/* Takes the thread off its CPU's books, and leaves its own stall as it is. */
static void watched_cpu_unlink(struct sched_tracker *tracker, struct thread_table_entry *thread)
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

static void withdraw(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	struct sched_tracker_cpu *cpu = thread->on;

	watched_cpu_unlink(tracker, thread);
	if (cpu) {
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
		watched_cpu_write_role(tracker, cpu);
	}
}

/* It sleeps, or is out of sight. */
static void watched_cpu_drop(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	withdraw(tracker, thread);
	thread_table_set_waiting(&tracker->threads, thread, false, WAIT_SPAN_FRESH,
				 tracker->now_ns);
	thread->woken_ns = 0;
}

static void watched_cpu_retire(struct sched_tracker *tracker, struct thread_table_entry *thread)
{
	watched_cpu_drop(tracker, thread);
	if (thread->home)
		thread->home->busiest = NULL;
	/* Its number may now go to another process. */
	FOR_EACH(pid, tracker->processes, tracker->process_count)
		if (*pid == thread->sums.ids.tid)
			*pid = 0;
	tracker->queues->failed |= !thread_table_retire(&tracker->threads, thread, tracker->now_ns);
}

static void watched_cpu_link_waiter(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
				    struct thread_table_entry *thread, enum wait_span_start start)
{
	thread->on = cpu;
	DL_PREPEND2(cpu->waiters, thread, previous_waiter, next_waiter);
	thread_table_set_waiting(&tracker->threads, thread, cpu->is_known, start, tracker->now_ns);
}

static void watched_cpu_enqueue(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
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

static void watched_cpu_set_running(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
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

static bool is_preferred(const struct sched_tracker_cpu *cpu, const struct task_ids *ids)
{
	const struct task_ids *preferred = &cpu->writer.queue->preferred;

	return preferred->host_tid ? preferred->host_tid == ids->host_tid
				   : preferred->tid && preferred->tid == ids->tid;
}

/* A control loop that sleeps most of the time must not lose its place to what disturbs it. */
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

/* A main user that is being kept waiting stays one, or a long gap would end itself. */
static void busiest_thread_choose(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu)
{
	pid_t host_tid = cpu->task.ids.host_tid;
	uint64_t ns = tracker->now_ns - cpu->credited_ns;
	struct thread_table_entry *old = cpu->busiest;

	cpu->credited_ns = tracker->now_ns;
	if (tracker->follows_processes || !cpu->is_known || !host_tid || cpu->task.is_quietcore)
		return;
	cpu_share_add(&cpu->share, host_tid, ns, tracker->now_ns);
	if (cpu->running || (cpu->waiters && tracker->now_ns > tracker->threads.window.start_ns) ||
	    (old && !wins_over(tracker, cpu, host_tid)))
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

/* Every event of a CPU shows who runs there. */
static void learn_task(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		       const struct trace_task *task)
{
	bool was_known = cpu->is_known,
	     is_other_task = !was_known || cpu->task.ids.host_tid != task->ids.host_tid;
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

	struct thread_table_entry *thread = cpu->running ? NULL
					    : has_execed ? tracker_add_entry(tracker, task)
							 : recognise(tracker, cpu, task);
	if (thread && !is_other_task && !thread->was_seen)
		thread_table_add_wait(&tracker->threads, thread, &cpu->unmatched_wait_since);
	if (is_other_task || thread)
		cpu->unmatched_wait_since = (struct wait_span){ 0 };
	if (thread) {
		watched_cpu_set_running(tracker, cpu, thread);
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
	}
	/* Only now is it known that those who were runnable are waiting. */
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
		thread_table_learn(cpu->running, task);
	if (is_other_task || thread)
		watched_cpu_write_role(tracker, cpu);
}

static void on_interrupt(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
			 const struct trace_event *event)
{
	enum cause_kind kind = event->cause.kind;

	/* Whatever cannot be under it has lost its exit. */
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

	if (old)
		watched_cpu_unlink(tracker, old);
	if (old && event->state == TASK_PREEMPTED)
		watched_cpu_link_waiter(tracker, cpu, old, WAIT_SPAN_FOLLOW_UP);
	else if (old)
		thread_table_set_waiting(&tracker->threads, old, false, WAIT_SPAN_FRESH,
					 tracker->now_ns);
	cpu->interrupts = 0;
	cpu->task = (struct trace_task){ .ids = event->cause.task };
	STR_COPY(cpu->task.name, event->cause.name);
	cpu->unmatched_wait_since = (struct wait_span){ 0 };
	if (!next && tracker->is_in_pid_namespace)
		cpu->unmatched_wait_since = (struct wait_span){
			unmatched_waits_take(&tracker->unmatched, event->cause.task.host_tid) ?: 1,
			tracker->now_ns, was_idle
		};
	if (next) {
		if (next->sums.ids.tid)
			event->cause.task = next->sums.ids;
		/* Threads that take turns would otherwise make one endless gap. */
		if (next->on == cpu)
			set_waiting(tracker, cpu, false, WAIT_SPAN_FRESH);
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
	if (event.type != TRACE_FUNCTION)
		on_interrupt(tracker, cpu, &event);
}

/* What became of its threads cannot be known, so nothing is measured until an event shows who runs.
 */
static void on_loss(struct sched_tracker *tracker, struct sched_tracker_cpu *cpu,
		    const struct trace_event *event)
{
	watched_cpu_count_time(tracker, cpu);
	cpu->is_known = false;
	cpu->is_losing = event->type == TRACE_LOST_BEGIN;
	cpu->interrupts = 0;
	for (struct thread_table_entry *thread; (thread = cpu->running ?: cpu->waiters);) {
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

	if (!thread && tracker->is_in_pid_namespace) {
		/* A move within the watched CPUs does not end the wait. */
		uint64_t since_ns =
			unmatched_waits_take(&tracker->unmatched, event->cause.task.host_tid);

		if (event->type == TRACE_WAKEUP || !since_ns)
			since_ns = tracker->now_ns;
		if (cpu &&
		    !unmatched_waits_add(&tracker->unmatched, event->cause.task.host_tid, since_ns))
			tracker->queues->failed = true;
	}
	if (!thread || (event->type == TRACE_RUNNABLE && thread->was_seen))
		return;
	thread->was_seen = true;
	if (event->type == TRACE_MIGRATE && !cpu && !thread->home)
		note_departure(tracker, thread);
	/* A thread can be woken before it has left, and is moved while it sleeps too. */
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

void sched_tracker_feed(struct sched_tracker *tracker, struct cpu_queue *queue,
			const struct trace_event *event)
{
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
	case TRACE_FAULT:
	case TRACE_MINOR_FAULT_END:
	case TRACE_MAJOR_FAULT_END:
		if (cpu && cpu->running)
			thread_table_note_fault(&tracker->threads, cpu->running, event);
		break;
	case TRACE_LOST_BEGIN:
	case TRACE_LOST_END:
		/* Another CPU's loss may hide a wake-up or a move on any of ours. */
		FOR_EACH(each, cpu ?: tracker->cpus, cpu ? 1 : tracker->queues->count)
			on_loss(tracker, each, event);
		break;
	default:
		if (cpu && !cpu->is_losing)
			on_local(tracker, cpu, event);
	}
}

void sched_tracker_advance(struct sched_tracker *tracker, uint64_t now_ns)
{
	tracker->now_ns = MAX(tracker->now_ns, now_ns);
	FOR_EACH(cpu, tracker->cpus, tracker->queues->count) {
		const struct wait_span *wait_span = &cpu->wait_span;

		watched_cpu_count_time(tracker, cpu);
		busiest_thread_choose(tracker, cpu);
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
		if (wait_span_counts(wait_span, tracker->now_ns, tracker->threads.waking_limit_ns))
			gap_writer_silence(&cpu->writer, wait_span->since_ns,
					   wait_span->until_ns ?: tracker->now_ns);
		else
			gap_writer_progress(&cpu->writer, wait_span->since_ns ?: tracker->now_ns);
	}
}

void sched_tracker_visit(struct sched_tracker *tracker,
			 bool (*visit)(void *context, const struct noise_thread *), void *context)
{
	FOR_EACH(bucket, tracker->threads.buckets, ARRAY_SIZE(tracker->threads.buckets))
		for (struct thread_table_entry *thread = *bucket, *next; thread; thread = next) {
			next = thread->next;
			if (visit(context, &thread->sums) || thread->on)
				continue;
			thread->sums.has_ended = true;
			watched_cpu_retire(tracker, thread);
		}
}

size_t sched_tracker_thread_count(const struct sched_tracker *tracker)
{
	return tracker->threads.count;
}

bool sched_tracker_knows_thread(const struct sched_tracker *tracker, pid_t tid)
{
	FOR_EACH(bucket, tracker->threads.buckets, ARRAY_SIZE(tracker->threads.buckets))
		for (const struct thread_table_entry *thread = *bucket; thread;
		     thread = thread->next)
			if (thread->sums.ids.tid == tid)
				return true;
	return false;
}

void sched_tracker_finish(struct sched_tracker *tracker)
{
	struct noise_result *result = tracker->threads.result;

	FOR_EACH(bucket, tracker->threads.buckets, ARRAY_SIZE(tracker->threads.buckets))
		while (*bucket)
			watched_cpu_retire(tracker, *bucket);
	FOR_EACH(thread, result->workload.threads, result->workload.thread_count)
		thread->is_unwatched = !thread->run_ns && !thread->noise_ns && thread->cpu >= 0 &&
				       !cpu_queues_find(tracker->queues, thread->cpu);
	ARRAY_SORT(result->workload.threads, result->workload.thread_count, noise_thread_compare);
}

void sched_tracker_free(struct sched_tracker *tracker)
{
	if (!tracker)
		return;
	FOR_EACH(bucket, tracker->threads.buckets, ARRAY_SIZE(tracker->threads.buckets))
		for (struct thread_table_entry *thread = *bucket, *next; thread; thread = next) {
			next = thread->next;
			free(thread);
		}
	unmatched_waits_free(&tracker->unmatched);
	free(tracker->processes);
	free(tracker->cpus);
	free(tracker);
}
