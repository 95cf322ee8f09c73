/* Connects the split of a wake-up with the events and with the accounting of causes. */

#include "noise/attribution/probe_wakeup.h"

void probe_wakeup_begin(struct probe_wakeup *wakeup, uint64_t deadline_ns, uint64_t slack_ns)
{
	wakeup_split_begin(&wakeup->split, deadline_ns, slack_ns);
	for (enum latency_step step = 0; step < LATENCY_STEPS; step++)
		wakeup->steps[step] = (struct accounting_span){ latency_step_cause(step) };
	wakeup->late_stack = 0;
	wakeup->tracer_irq_ns = wakeup->tracer_thread_ns = 0;
}

void probe_wakeup_preview(struct probe_wakeup *wakeup, const struct trace_event *event)
{
	if (trace_event_traits_of(event->type)->shows_task && event->task.is_measuring)
		wakeup->host_tid = event->task.ids.host_tid;
	/* This stack is taken as the interrupt begins, and explains the delay before it. */
	if (event->type == TRACE_SAMPLE && !wakeup->split.is_served)
		wakeup->late_stack = event->stack;
}

void probe_wakeup_charge(struct probe_wakeup *wakeup, struct accounting *accounting,
			 const struct wakeup_stretch *stretch, struct accounting_span *holder)
{
	struct latency_split *result = &wakeup->split.result;

	if (stretch->holder == WAKEUP_HOLDER_THREAD && !result->interrupted_tid) {
		result->interrupted_tid = task_shown_tid(&holder->id.task);
		STR_COPY(result->interrupted_name, holder->id.name);
	}
	while (wakeup->split.now_ns < stretch->until_ns) {
		struct wakeup_piece piece = wakeup_split_take(&wakeup->split, stretch);
		struct accounting_span *span =
			piece.step == LATENCY_STEPS ? holder : &wakeup->steps[piece.step];

		if (piece.step == LATENCY_STEP_LATE_IRQ) {
			STR_COPY(span->origin.name, holder->id.name);
			span->origin.stack = wakeup->late_stack;
		}
		accounting_charge(accounting, span, piece.duration_ns);
	}
}

static void on_wakeup(struct probe_wakeup *wakeup, const struct trace_event *event,
		      uint64_t handler_since_ns)
{
	bool has_callback = event->is_local && event->in_interrupt &&
			    wakeup->callback_ns >= MAX(handler_since_ns, wakeup->split.deadline_ns);

	wakeup_split_wake(&wakeup->split, has_callback ? wakeup->callback_ns : 0,
			  event->is_local ? handler_since_ns : 0);
	if (event->type == TRACE_WAKEUP)
		wakeup_split_set_rank(&wakeup->split, event->rank);
}

void probe_wakeup_feed(struct probe_wakeup *wakeup, const struct trace_event *event,
		       uint64_t handler_since_ns)
{
	switch (event->type) {
	case TRACE_FUNCTION:
		wakeup->callback_ns = event->time_ns;
		break;
	case TRACE_WAKING:
	case TRACE_WAKEUP:
		if (event->cause.task.host_tid == wakeup->host_tid)
			on_wakeup(wakeup, event, handler_since_ns);
		break;
	case TRACE_SWITCH:
		wakeup_split_switch(&wakeup->split, event->rank, event->is_to_measuring);
		break;
	case TRACE_TRACER_SAMPLE:
		wakeup->tracer_irq_ns = event->latencies.irq_ns;
		wakeup->tracer_thread_ns = event->latencies.thread_ns;
		break;
	default:
		break;
	}
}

struct latency_split probe_wakeup_result(const struct probe_wakeup *wakeup)
{
	struct latency_split result = wakeup->split.result;

	result.irq_ns = wakeup->tracer_irq_ns ?: result.irq_ns;
	result.thread_ns = wakeup->tracer_thread_ns ?: result.thread_ns;
	return result;
}
