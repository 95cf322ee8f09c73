/* The rules that all sources share: whose thread is whose, and what causes are called. */

#include "trace/draft.h"

/* Arm describes an IPI in words. The common ones get the names that they have on x86. */
static const struct named_ipi {
	const char *words, *name;
	enum trace_ipi_channel channel;
} named_ipis[] = {
	{ "Rescheduling", "reschedule", IPI_RESCHEDULE },
	{ "Function call", "call_function", IPI_CALL },
	{ "IRQ work", "irq_work", IPI_WORK },
};

static bool is_ours(const struct trace_draft *draft, const struct task_ids *ids)
{
	if (ids->pid == draft->our_pid)
		return true;
	FOR_EACH(target, draft->targets->list, draft->targets->count)
		if ((ids->pid && target->measurer.pid == ids->pid) ||
		    (ids->host_tid && target->measurer.host_tid == ids->host_tid))
			return true;
	return false;
}

/* Completes the ids of a thread on the record's CPU, and returns whether it is the measuring one.
 */
static bool identify(const struct trace_draft *draft, struct task_ids *ids)
{
	if (!draft->tasks->in_pid_namespace)
		ids->tid = ids->host_tid;
	if (!draft->target)
		return false;

	struct task_ids *measurer = &draft->target->measurer;
	if (measurer->tid && measurer->tid == ids->tid)
		measurer->host_tid = ids->host_tid;
	return ids->host_tid && measurer->host_tid == ids->host_tid;
}

void trace_draft_identify(struct trace_draft *draft)
{
	draft->target = trace_targets_find(draft->targets, draft->cpu);
	draft->event.task.is_measuring = identify(draft, &draft->event.task.ids);
}

static const char *task_name(struct trace_draft *draft)
{
	/* A switch brings the name that the thread had then. /proc may show a newer one. */
	if (!draft->event.task.name[0] && draft->name_task)
		draft->name_task(draft);
	return draft->event.task.name;
}

void trace_draft_emit(struct trace_draft *draft, enum trace_event_type type, int cpu)
{
	draft->event.type = type;
	draft->event.cpu = cpu;
	/* Our own new threads must not pass for those of a watched cgroup that holds us. */
	if (type == TRACE_FORK)
		draft->event.task.is_quietcore = is_ours(draft, &draft->event.task.ids);
	draft->sink->on_event(draft->sink->context, &draft->event);
}

void trace_draft_emit_local(struct trace_draft *draft, enum trace_event_type type)
{
	struct trace_task *task = &draft->event.task;

	if (!draft->target)
		return;
	if (!task->is_measuring && task->ids.host_tid) {
		task->is_quietcore = is_ours(draft, &task->ids);
		task_name(draft);
	}
	trace_draft_emit(draft, type, draft->cpu);
}

/* Writes who woke a thread or sent an IPI as the name of the event's cause. */
static void name_origin(struct trace_draft *draft, enum trace_event_type type)
{
	struct trace_event *event = &draft->event;
	const struct task_ids *ids = &event->task.ids;

	if (event->in_interrupt || !ids->host_tid) {
		STR_FORMAT(event->cause.name, "%s CPU %d",
			   event->in_interrupt ? "an interrupt on" : "idle", draft->cpu);
		return;
	}

	const char *name = task_name(draft);
	if (*name && type == TRACE_IPI_SENT && draft->is_kernel)
		STR_FORMAT(event->cause.name, KERNEL_SENDER_PREFIX "%s", name);
	else if (*name)
		STR_COPY(event->cause.name, name);
	else if (ids->tid)
		STR_FORMAT(event->cause.name, "thread %d", ids->tid);
	else
		STR_FORMAT(event->cause.name, "host thread %d", ids->host_tid);
}

void trace_draft_emit_remote(struct trace_draft *draft, enum trace_event_type type, int64_t cpu)
{
	const struct trace_target *target = trace_targets_find(draft->targets, cpu);
	struct trace_event *event = &draft->event;

	if (!target)
		return;
	if (!event->cause.name[0])
		name_origin(draft, type);
	event->origin_cpu = draft->cpu;
	event->is_local = cpu == draft->cpu;
	if (type == TRACE_IPI_SENT && event->is_local && event->channel == IPI_CALL)
		event->channel = IPI_WORK; /* the only call that a CPU makes to itself by IPI */
	trace_draft_emit(draft, type, target->cpu);
}

void trace_draft_emit_switch(struct trace_draft *draft)
{
	struct trace_event *event = &draft->event;
	struct cause_id *next = &event->cause;

	next->kind = CAUSE_THREAD;
	event->is_to_measuring = identify(draft, &next->task);
	next->is_quietcore =
		next->task.pid && !event->is_to_measuring && is_ours(draft, &next->task);
	trace_draft_emit_local(draft, TRACE_SWITCH);
}

void trace_draft_emit_migration(struct trace_draft *draft, int64_t from_cpu, int64_t to_cpu)
{
	const struct trace_target *from = trace_targets_find(draft->targets, from_cpu);
	const struct trace_target *to = trace_targets_find(draft->targets, to_cpu);

	if (from)
		trace_draft_emit(draft, TRACE_DEPART, from->cpu);
	trace_draft_emit(draft, TRACE_MIGRATE, to ? to->cpu : TRACE_NO_CPU);
}

void trace_draft_emit_vector(struct trace_draft *draft, const struct tracepoint_row *row,
			     const char *name)
{
	struct trace_event *event = &draft->event;

	event->cause.kind = row->kind;
	STR_COPY(event->cause.name, name);
	event->channel = row->channel;
	event->has_no_exit = row->has_no_exit;
	trace_draft_emit_local(draft, TRACE_ENTER);
}

void trace_draft_emit_device(struct trace_draft *draft, int irq, const char *name,
			     bool ipis_are_named)
{
	/* On Arm, the handler named "IPI" surrounds ipi_entry, which also has the IPI's reason. */
	if (ipis_are_named && str_equal(name, "IPI"))
		return;
	draft->event.cause = (struct cause_id){ .kind = CAUSE_IRQ, .is_device = true, .irq = irq };
	STR_COPY(draft->event.cause.name, name);
	trace_draft_emit_local(draft, TRACE_ENTER);
}

struct cause_id trace_draft_softirq(uint64_t vector)
{
	static const char *const names[] = { "HI",	 "TIMER",   "NET_TX", "NET_RX",	 "BLOCK",
					     "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };
	struct cause_id cause = { .kind = CAUSE_SOFTIRQ };

	if (vector < ARRAY_SIZE(names))
		STR_COPY(cause.name, names[vector]);
	else
		STR_FORMAT(cause.name, "softirq %u", (unsigned)vector);
	return cause;
}

void trace_draft_emit_softirq(struct trace_draft *draft, uint64_t vector)
{
	draft->event.cause = trace_draft_softirq(vector);
	trace_draft_emit_local(draft, TRACE_ENTER);
}

static struct named_ipi ipi_of(const char *reason)
{
	FOR_EACH(ipi, named_ipis, ARRAY_SIZE(named_ipis))
		if (str_after(reason, ipi->words))
			return *ipi;
	return (struct named_ipi){ .name = *reason ? reason : "IPI" };
}

enum trace_ipi_channel trace_draft_channel_of(const char *reason)
{
	return ipi_of(reason).channel;
}

void trace_draft_emit_named_ipi(struct trace_draft *draft, const char *reason)
{
	struct named_ipi ipi = ipi_of(reason);

	draft->event.cause.kind = CAUSE_IPI;
	STR_COPY(draft->event.cause.name, ipi.name);
	draft->event.channel = ipi.channel;
	trace_draft_emit_local(draft, TRACE_ENTER);
}

void trace_draft_emit_nmi(struct trace_draft *draft, uint64_t handler, uint64_t length_ns)
{
	struct trace_event *event = &draft->event;
	uint64_t end_ns = event->time_ns;

	event->cause = cause_id_of_kind(CAUSE_NMI);
	event->function = handler;
	event->time_ns -= MIN(length_ns, end_ns);
	trace_draft_emit_local(draft, TRACE_ENTER);
	event->time_ns = end_ns;
	trace_draft_emit_local(draft, TRACE_EXIT);
}
