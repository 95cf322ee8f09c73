/* Follows a thread, and a stack of handlers on top of it. */

#include "noise/wakeups/cpu_history.h"

const struct cpu_history_entry *cpu_history_advance(struct cpu_history *history, uint64_t now_ns)
{
	if (now_ns <= history->now_ns)
		return NULL;

	struct cpu_history_entry *entry = &history->entries[history->count++ % CPU_HISTORY_LENGTH];
	entry->from_ns = history->now_ns;
	entry->stretch = (struct wakeup_stretch){ now_ns };
	history->now_ns = now_ns;
	if (!history->is_known) {
		entry->holder = cause_id_of_kind(CAUSE_UNKNOWN);
	} else if (history->depth) {
		const struct cpu_history_handler *handler = &history->handlers[history->depth - 1];

		entry->holder = handler->id;
		entry->stretch = wakeup_stretch_of_handler(now_ns, &handler->id, handler->since_ns);
	} else {
		entry->holder = history->task;
		entry->stretch.holder =
			history->task.task.host_tid ? WAKEUP_HOLDER_THREAD : WAKEUP_HOLDER_IDLE;
	}
	return entry;
}

static void learn_task(struct cpu_history *history, const struct trace_task *task)
{
	struct cause_id *id = &history->task;

	if (history->is_known && id->task.host_tid == task->ids.host_tid)
		return;
	*id = (struct cause_id){ CAUSE_THREAD, task->is_quietcore, .task = task->ids,
				 .cgroup_id = task->cgroup_id };
	STR_COPY(id->name, task->name);
	history->is_known = !history->is_losing;
}

static void on_exit_event(struct cpu_history *history, enum cause_kind kind)
{
	for (size_t i = history->depth; i-- > 0;)
		if (history->handlers[i].id.kind == kind) {
			history->depth = i;
			return;
		}
}

void cpu_history_apply(struct cpu_history *history, const struct trace_event *event)
{
	switch (event->type) {
	case TRACE_ENTER:
		learn_task(history, &event->task);
		/* A softirq interrupts no other handler, so any open one has lost its exit. */
		if (event->cause.kind == CAUSE_SOFTIRQ)
			history->depth = 0;
		if (!event->has_no_exit && history->depth < CPU_HISTORY_DEPTH)
			history->handlers[history->depth++] =
				(struct cpu_history_handler){ event->cause, history->now_ns };
		break;
	case TRACE_EXIT:
		on_exit_event(history, event->cause.kind);
		break;
	case TRACE_ROLE:
		learn_task(history, &event->task);
		break;
	case TRACE_SWITCH:
		history->task = event->cause;
		history->depth = 0;
		history->is_known = !history->is_losing;
		break;
	case TRACE_LOST_BEGIN:
	case TRACE_LOST_END:
		history->is_losing = event->type == TRACE_LOST_BEGIN;
		history->is_known = false;
		history->depth = 0;
		break;
	default:
		break;
	}
}

uint64_t cpu_history_handler_ns(const struct cpu_history *history)
{
	return history->depth ? history->handlers[history->depth - 1].since_ns : 0;
}
