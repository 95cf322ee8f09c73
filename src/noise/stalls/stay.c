/* Follows a running thread into and out of the kernel: its system calls, faults and reclaim. */

#include "base/duration.h"
#include "noise/stalls/state.h"

/* A call that is followed by a wait for work, or that follows one, counts from this long. */
#define SHORTEST_CALL_NS (10 * NS_PER_US)
/* A fault that fails has no end, so a switch confirms only a fault that has begun lately. */
#define SLEEPING_FAULT_NS (10 * NS_PER_MS)
#define PREEMPTED_FAULT_NS (50 * NS_PER_US)

static struct stall_part call_part(struct place place)
{
	return (struct stall_part){ STALL_SYSCALL, classify_call_name(place) };
}

/* Whether the time in the place's call is a stall. */
static bool is_in_working_call(const struct stall_tracker *tracker, struct place place)
{
	enum system_call_kind kind = classify_call(&tracker->calls, place);

	return place.flags & PLACE_IN_CALL && place.call != PLACE_FOREIGN_CALL &&
	       kind != SYSTEM_CALL_WAIT && kind != SYSTEM_CALL_EXIT;
}

static void open_call(struct stall_thread *thread, enum thread_time_stay stay, struct place place,
		      bool is_at_tick)
{
	struct stall_part part = call_part(place);

	thread_time_open_stay(thread->time, stay, &part, thread->since_ns, is_at_tick);
}

/* A tick or a switch shows whether the thread is still in its call, or in a new one. */
static void look_at_call(struct stall_tracker *tracker, struct stall_thread *thread,
			 struct place place, bool is_at_tick)
{
	struct thread_time *time = thread->time;
	bool is_in_call = place.flags & PLACE_IN_CALL;
	bool is_exact = time->stay == STAY_EXACT_CALL;
	bool is_working = is_in_working_call(tracker, place);
	bool is_same =
		is_working && time->stay_part.name == classify_call_name(place) &&
		(is_exact || (time->stay == STAY_SAMPLED_CALL && place.flags & PLACE_SAME_CALL));

	if (is_same)
		thread_time_confirm_stay(time, tracker->now_ns, is_at_tick);
	else if (is_in_call || time->stay != STAY_FAULT)
		thread_time_close_stay(time);
	if (!is_same && tracker->setup.places == TRACE_PLACES_SAMPLED && is_working)
		open_call(thread, STAY_SAMPLED_CALL, place, is_at_tick);
	thread_time_note_look(time);
}

static void on_call_begin(struct stall_tracker *tracker, struct stall_thread *thread,
			  const struct trace_event *event)
{
	stall_tracker_account_until(tracker, thread,
				    tracker->now_ns - MIN(tracker->now_ns, event->runtime_ns));
	thread_time_rest(thread->time, false);
	thread->is_in_fault = false;
	thread->exact_call =
		is_in_working_call(tracker, event->place) ? event->place : (struct place){ 0 };
	if (thread->exact_call.flags)
		open_call(thread, STAY_EXACT_CALL, event->place, false);
}

/* Confirms the rest of a traced call, unless that is only the way into or out of an idle sleep. */
static void end_exact_call(struct stall_tracker *tracker, struct thread_time *time)
{
	if (time->stay != STAY_EXACT_CALL)
		return;
	if (time->outer.end_ns > time->outer.start_ns ||
	    thread_time_unconfirmed_ns(time) >= SHORTEST_CALL_NS)
		thread_time_confirm_stay(time, tracker->now_ns, false);
	thread_time_close_stay(time);
}

static void on_fault(struct stall_tracker *tracker, struct stall_thread *thread,
		     const struct trace_event *event)
{
	struct thread_time *time = thread->time;
	struct stall_part part = { STALL_PAGE_FAULT, .address = event->address,
				   .is_in_fault = true };

	thread->is_in_fault = event->type == TRACE_FAULT;
	thread->is_fault_in_call = event->place.flags & PLACE_IN_CALL;
	thread->fault_address = event->address;
	if (!time)
		return;
	/* A fault within a call is that call's time. */
	if (event->type == TRACE_FAULT && !(event->place.flags & PLACE_IN_CALL)) {
		thread_time_open_stay(time, STAY_FAULT, &part, tracker->now_ns, false);
	} else if (time->stay == STAY_FAULT) {
		/* If another fault begins, the one before it has failed. */
		if (event->type != TRACE_FAULT)
			thread_time_confirm_stay(time, tracker->now_ns, false);
		thread_time_close_stay(time);
	}
}

static void name_fault(struct stall_thread *thread)
{
	thread->wait.name = STALL_NAME_FAULT;
	thread->wait.address = thread->fault_address;
	thread->wait.is_in_fault = true;
}

static void on_reclaim(struct stall_tracker *tracker, struct stall_thread *thread,
		       const struct trace_event *event)
{
	struct thread_time *time = thread->time;

	thread->is_reclaiming = event->type == TRACE_RECLAIM_BEGIN;
	stall_thread_begin_wait(thread, STALL_RECLAIM);
	thread->wait.name = classify_call_name(event->place);
	if (thread->is_in_fault && !(event->place.flags & PLACE_IN_CALL))
		name_fault(thread);
	if (time && (time->stay == STAY_EXACT_CALL ||
		     (time->stay == STAY_FAULT && !(event->place.flags & PLACE_IN_CALL))))
		thread_time_confirm_stay(time, tracker->now_ns, false);
}

void stall_stay_feed(struct stall_tracker *tracker, struct stall_thread *thread,
		     const struct trace_event *event)
{
	if (event->type == TRACE_CALL_BEGIN) {
		if (thread->time && tracker->setup.places == TRACE_PLACES_EXACT)
			on_call_begin(tracker, thread, event);
		return;
	}
	stall_tracker_account(tracker, thread);
	if (event->type == TRACE_RECLAIM_BEGIN || event->type == TRACE_RECLAIM_END) {
		on_reclaim(tracker, thread, event);
	} else if (event->type == TRACE_TICK_PLACE) {
		if (thread->time)
			look_at_call(tracker, thread, event->place, true);
	} else if (event->type == TRACE_CALL_END) {
		thread->exact_call = (struct place){ 0 };
		if (thread->time)
			end_exact_call(tracker, thread->time);
	} else {
		on_fault(tracker, thread, event);
	}
}

void stall_stay_settle(struct stall_tracker *tracker, struct stall_thread *thread,
		       struct place place)
{
	struct thread_time *time = thread->time;
	bool is_asleep = thread->state == STATE_ASLEEP;

	if (is_asleep &&
	    (thread->verdict != CLASSIFY_STALL || thread->wait.reason == STALL_FUTEX)) {
		end_exact_call(tracker, time);
		if (time->stay == STAY_SAMPLED_CALL)
			look_at_call(tracker, thread, place, false);
		thread_time_rest(time, false);
		thread_time_note_look(time);
		return;
	}
	if (time->stay == STAY_FAULT && !(place.flags & PLACE_IN_CALL) && thread->is_in_fault &&
	    thread_time_unconfirmed_ns(time) < (is_asleep ? SLEEPING_FAULT_NS : PREEMPTED_FAULT_NS))
		thread_time_confirm_stay(time, tracker->now_ns, false);
	look_at_call(tracker, thread, place, false);
}

void stall_stay_resume(struct stall_thread *thread)
{
	if (thread->is_reclaiming)
		stall_thread_begin_wait(thread, STALL_RECLAIM);
	if (thread->is_reclaiming && thread->is_in_fault)
		name_fault(thread);
	if (thread->time && thread->exact_call.flags && !thread->time->stay)
		open_call(thread, STAY_EXACT_CALL, thread->exact_call, false);
}
