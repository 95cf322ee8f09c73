/* What each kernel event changes in the stall tracker's picture of the CPUs and threads. */

#include <sys/syscall.h>

#include "host/priority.h"
#include "noise/stalls/state.h"

static struct stall_party party_of(const struct trace_task *task)
{
	struct stall_party party = { .id = { CAUSE_THREAD, .is_quietcore = task->is_quietcore,
					     .task = task->ids } };

	STR_COPY(party.id.name, task->name);
	if (task->has_rank)
		stall_party_set_rank(&party, task->rank);
	return party;
}

static void note_holder(struct stall_tracker *tracker, struct stall_cpu *cpu)
{
	history_add(cpu->history, stall_cpu_handler(cpu) ?: &cpu->task, tracker->now_ns);
}

/* The thread that `cpu->task` names has the CPU from now on. */
static void set_running(struct stall_tracker *tracker, struct stall_cpu *cpu,
			struct stall_thread *thread)
{
	cpu->running = thread;
	cpu->is_known = true;
	cpu->active_handlers = 0;
	if (thread) {
		thread->state = STATE_RUNNING;
		thread->cpu = cpu->number;
		cpu->task.id.is_workload = thread->time;
		if (thread->has_rank)
			stall_party_set_rank(&cpu->task, thread->rank);
	}
	note_holder(tracker, cpu);
}

/* A thread has turned up without the events that lead there, so its time since is not known. */
static void doubt(struct stall_tracker *tracker, struct stall_thread *thread)
{
	uint64_t now_ns = tracker->now_ns;

	/* Its own code is the one guess that makes no stall, and a poll may have made it already.
	 */
	if (!stall_tracker_is_in_own_code(tracker, thread))
		tracker->now_ns = thread->since_ns;
	stall_tracker_lose(tracker, thread);
	tracker->now_ns = now_ns;
	thread->state = STATE_UNSEEN;
	stall_tracker_account(tracker, thread);
}

/* Updates the CPU's running thread, which every local event shows. */
static void learn_task(struct stall_tracker *tracker, struct stall_cpu *cpu,
		       const struct trace_task *task)
{
	if (cpu->is_known && cpu->task.id.task.host_tid == task->ids.host_tid)
		return;
	if (cpu->running)
		doubt(tracker, cpu->running);

	struct stall_thread *thread =
		task->ids.host_tid ? stall_tracker_get(tracker, task->ids.host_tid) : NULL;
	if (thread)
		doubt(tracker, thread);
	cpu->task = party_of(task);
	set_running(tracker, cpu, thread);
}

static int level_of(enum cause_kind kind)
{
	if (kind == CAUSE_SOFTIRQ)
		return 0;
	return kind == CAUSE_NMI ? 2 : 1;
}

static void on_interrupt(struct stall_tracker *tracker, struct stall_cpu *cpu,
			 const struct trace_event *event)
{
	int level = level_of(event->cause.kind);

	if (event->type == TRACE_ENTER && event->has_no_exit)
		return;
	if (cpu->running)
		stall_tracker_account(tracker, cpu->running);
	/* A handler that the new one cannot have interrupted must have lost its exit event. */
	cpu->active_handlers &= (1U << level) - 1;
	if (event->type == TRACE_ENTER) {
		cpu->active_handlers |= 1U << level;
		cpu->handlers[level] = (struct stall_party){ event->cause };
	}
	note_holder(tracker, cpu);
}

static void fall_asleep(struct stall_tracker *tracker, struct stall_thread *thread,
			struct place place, uint64_t address)
{
	/* A fault that has failed leaves no trace of its end, but this is no sleep of a fault. */
	if (place.flags & PLACE_STOPPED ||
	    (place.flags & PLACE_IN_CALL &&
	     !(thread->is_fault_in_call && place.flags & PLACE_UNINTERRUPTIBLE)))
		thread->is_in_fault = false;
	/* A mutex that was released just as the thread fell asleep no longer looks like one. */
	if (place.futex == PLACE_FUTEX_UNCLEAR && address == thread->mutex_address)
		place.futex = PLACE_FUTEX_MUTEX;
	if (place.futex == PLACE_FUTEX_MUTEX)
		thread->mutex_address = address;
	stall_thread_begin_wait(thread, STALL_SLEEP);
	thread->state = STATE_ASLEEP;
	thread->verdict =
		classify_sleep(&tracker->calls, place, thread->is_in_fault, &thread->wait);
	if (place.futex)
		thread->wait.address = address;
	if (thread->is_in_fault) {
		thread->wait.address = thread->fault_address;
		thread->wait.is_in_fault = true;
	}
}

/* A deadline thread yields to wait for its next period. Like one that exits, it stays runnable. */
static bool has_no_more_work(const struct trace_event *event)
{
	bool yields = event->place.flags & PLACE_IN_CALL && event->place.call == SYS_sched_yield;

	return (yields && event->rank < 0) || event->place.flags & PLACE_EXITING;
}

static void leave_cpu(struct stall_tracker *tracker, struct stall_thread *thread,
		      const struct trace_event *event)
{
	stall_tracker_account(tracker, thread);
	thread->has_rank = true;
	thread->rank = event->rank;
	if (event->state == TASK_ENDED) {
		if (thread->time)
			thread_time_rest(thread->time, false);
		thread->state = STATE_ENDED;
		return;
	}
	if (event->state == TASK_PREEMPTED && !has_no_more_work(event)) {
		stall_thread_begin_wait(thread, event->place.flags & PLACE_THROTTLED
							? STALL_THROTTLED
							: STALL_PREEMPTED);
		thread->state = STATE_RUNNABLE;
	} else {
		fall_asleep(tracker, thread, event->place, event->address);
		if (event->state != TASK_BLOCKED)
			thread->verdict = CLASSIFY_IDLE;
	}
	if (thread->time)
		stall_stay_settle(tracker, thread, event->place);
}

/* Accounts for a sleep that has just ended. */
static void end_sleep(struct stall_tracker *tracker, struct stall_thread *thread)
{
	/* An unclear wait that its own timer ends was a sleep for that time. */
	if (thread->wait.reason == STALL_FUTEX && thread->was_woken_by_interrupt)
		thread->verdict = CLASSIFY_IDLE;
	if (thread->verdict != CLASSIFY_STALL)
		thread->wait.reason = STALL_SLEEP;
	stall_tracker_account(tracker, thread);
	/* Whether it is judged is not known yet, so nothing may be joined to it. */
	if (thread->time && thread->wait.reason == STALL_FUTEX)
		thread_time_rest(thread->time, false);
}

static void take_cpu(struct stall_tracker *tracker, struct stall_thread *thread)
{
	if (thread->state == STATE_ASLEEP)
		end_sleep(tracker, thread);
	else if (thread->state == STATE_RUNNING || thread->state == STATE_ENDED)
		doubt(tracker, thread);
	else
		stall_tracker_account(tracker, thread);
	stall_stay_resume(thread);
}

static void on_switch(struct stall_tracker *tracker, struct stall_cpu *cpu,
		      const struct trace_event *event)
{
	struct stall_thread *old = MOVE(cpu->running);
	pid_t next_tid = event->cause.task.host_tid;

	if (old)
		leave_cpu(tracker, old, event);

	struct stall_thread *next = next_tid ? stall_tracker_get(tracker, next_tid) : NULL;
	if (next)
		take_cpu(tracker, next);
	cpu->task = (struct stall_party){ event->cause };
	set_running(tracker, cpu, next);
}

/* The first of the two events of a wake-up that comes has the waker. */
static void note_waker(struct stall_tracker *tracker, struct stall_thread *thread,
		       const struct trace_event *event)
{
	struct stall_party *other = &thread->wait.other;

	if (thread->state != STATE_ASLEEP || thread->has_waker)
		return;
	thread->has_waker = true;
	thread->was_woken_by_interrupt = event->in_interrupt;
	if (event->in_interrupt || !event->task.ids.host_tid)
		return;

	const struct stall_thread *waker = stall_tracker_find(tracker, event->task.ids.host_tid);
	if (waker && waker->time)
		thread_time_note_progress(waker->time);
	*other = party_of(&event->task);
	STR_COPY(other->id.name, event->cause.name);
	other->id.is_workload = waker && waker->time;
	other->has_cpu = waker && waker->state == STATE_RUNNING;
	other->cpu = other->has_cpu ? waker->cpu : 0;
	if (!event->task.has_rank && waker && waker->has_rank)
		stall_party_set_rank(other, waker->rank);
	thread->wait.other_stack = event->stack;
	thread->wait.is_inversion =
		stall_reason_has_holder(thread->wait.reason) && thread->has_rank &&
		thread->rank < PRIORITY_FIRST_ORDINARY_RANK && other->class == STALL_CLASS_ORDINARY;
}

static void become_runnable(struct stall_tracker *tracker, struct stall_cpu *cpu,
			    struct stall_thread *thread)
{
	bool was_stalled = thread->state == STATE_ASLEEP && thread->verdict == CLASSIFY_STALL &&
			   thread->wait.reason != STALL_FUTEX;

	if (thread->state == STATE_ASLEEP)
		end_sleep(tracker, thread);
	else
		stall_tracker_account(tracker, thread);
	stall_thread_begin_wait(thread, STALL_PREEMPTED);
	thread->state = STATE_RUNNABLE;
	thread->cpu = cpu->number;
	thread->has_waker = true;
	thread->is_waking = !was_stalled && (!cpu->is_known || history_is_idle(&cpu->task));
}

/* `cpu` is NULL if the thread goes to a CPU that is not traced. */
static void on_migration(struct stall_tracker *tracker, struct stall_cpu *cpu,
			 struct stall_thread *thread)
{
	if (!cpu && thread->state == STATE_ASLEEP) {
		/* It moves as it is woken, so its sleep has ended. */
		end_sleep(tracker, thread);
		thread->state = STATE_UNSEEN;
	}
	if (!cpu) {
		stall_tracker_lose(tracker, thread);
	} else if (thread->state == STATE_RUNNABLE) {
		stall_tracker_account(tracker, thread);
		thread->cpu = cpu->number;
	}
}

static void on_arrival(struct stall_tracker *tracker, struct stall_cpu *cpu,
		       const struct trace_event *event)
{
	pid_t host_tid = event->cause.task.host_tid;
	struct stall_thread *thread = event->type == TRACE_WAKEUP
					      ? stall_tracker_get(tracker, host_tid)
					      : stall_tracker_find(tracker, host_tid);

	if (!thread)
		return;
	if (event->type == TRACE_MIGRATE) {
		on_migration(tracker, cpu, thread);
		return;
	}
	note_waker(tracker, thread, event);
	/* A thread can be woken before it has left its CPU. */
	if (event->type == TRACE_WAKEUP && cpu && thread->state != STATE_RUNNING &&
	    thread->state != STATE_RUNNABLE) {
		thread->has_rank = true;
		thread->rank = event->rank;
		become_runnable(tracker, cpu, thread);
	}
}

/* What /proc has shown of a thread counts only if no event has shown more. */
static void on_listing(struct stall_tracker *tracker, struct stall_cpu *cpu,
		       const struct trace_event *event)
{
	struct stall_thread *thread = stall_tracker_find(tracker, event->cause.task.host_tid);

	if (!thread || thread->state != STATE_UNSEEN || !cpu)
		return;
	if (event->type == TRACE_RUNNABLE) {
		become_runnable(tracker, cpu, thread);
		thread->has_waker = thread->is_waking = false;
		return;
	}
	stall_tracker_account(tracker, thread);
	thread->cpu = cpu->number;
	fall_asleep(tracker, thread, event->place, event->address);
}

static void on_detail(struct stall_tracker *tracker, const struct trace_event *event)
{
	struct stall_thread *thread = stall_tracker_find(tracker, event->cause.task.host_tid);

	if (!thread)
		return;
	if (event->type == TRACE_PROGRESS) {
		if (thread->time)
			thread_time_note_progress(thread->time);
		return;
	}
	if (event->type == TRACE_SIGNALLED)
		thread->has_waker = true;
	else if (event->type == TRACE_STALL_DISK)
		STR_COPY(thread->wait.device, event->cause.name);
	else if (thread->state == STATE_ASLEEP)
		thread->wait.stack = event->stack;
	else if (thread->time && thread->time->stay)
		thread->time->stay_part.stack = event->stack;
}

/* Any CPU's lost events may hide a wake-up, so no thread is followed until all CPUs are back. */
static void on_loss(struct stall_tracker *tracker, struct stall_cpu *cpu, bool is_losing)
{
	struct stall_thread *thread, *next;

	if (tracker->has_changed_since_loss) {
		HASH_ITER(hh, tracker->threads, thread, next)
			stall_tracker_lose(tracker, thread);
		FOR_EACH(each, tracker->cpus, tracker->setup.targets->count) {
			each->is_known = false;
			each->history->count = 0;
		}
	}
	tracker->has_changed_since_loss = false;
	if (cpu && cpu->is_losing != is_losing) {
		cpu->is_losing = is_losing;
		tracker->losing_count += is_losing ? 1 : -1;
	}
}

/* The new thread may have the number of one whose end was not seen. */
static void on_fork(struct stall_tracker *tracker, const struct trace_event *event)
{
	struct stall_thread *thread = stall_tracker_find(tracker, event->cause.task.host_tid);

	if (thread && !thread->time)
		stall_tracker_forget(tracker, thread);
}

static void on_local(struct stall_tracker *tracker, struct stall_cpu *cpu,
		     const struct trace_event *event)
{
	if (trace_event_traits_of(event->type)->shows_task || event->type == TRACE_ROLE)
		learn_task(tracker, cpu, &event->task);
	switch (event->type) {
	case TRACE_ENTER:
	case TRACE_EXIT:
		on_interrupt(tracker, cpu, event);
		break;
	case TRACE_SWITCH:
		on_switch(tracker, cpu, event);
		break;
	case TRACE_FAULT:
	case TRACE_MINOR_FAULT_END:
	case TRACE_MAJOR_FAULT_END:
	case TRACE_TICK_PLACE:
	case TRACE_CALL_BEGIN:
	case TRACE_CALL_END:
	case TRACE_RECLAIM_BEGIN:
	case TRACE_RECLAIM_END:
		if (cpu->running)
			stall_stay_feed(tracker, cpu->running, event);
		break;
	default:
		break;
	}
}

void stall_tracker_feed(struct stall_tracker *tracker, const struct trace_event *event)
{
	struct stall_cpu *cpu = stall_tracker_cpu(tracker, event->cpu);

	if (!stall_tracker_set_time(tracker, event->time_ns))
		return;
	if (event->type == TRACE_LOST_BEGIN || event->type == TRACE_LOST_END) {
		on_loss(tracker, cpu, event->type == TRACE_LOST_BEGIN);
		return;
	}
	if (tracker->losing_count)
		return;
	tracker->has_changed_since_loss = true;
	switch (event->type) {
	case TRACE_FORK:
		on_fork(tracker, event);
		break;
	case TRACE_WAKING:
	case TRACE_WAKEUP:
	case TRACE_MIGRATE:
		on_arrival(tracker, cpu, event);
		break;
	case TRACE_RUNNABLE:
	case TRACE_ASLEEP:
		on_listing(tracker, cpu, event);
		break;
	case TRACE_STALL_STACK:
	case TRACE_STALL_DISK:
	case TRACE_PROGRESS:
	case TRACE_SIGNALLED:
		on_detail(tracker, event);
		break;
	default:
		if (cpu)
			on_local(tracker, cpu, event);
	}
}
