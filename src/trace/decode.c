/*
 * There is a function for each role of a tracepoint. trace/tracepoints.h lists the fields of each
 * role, which are read here by their position.
 */

#include "trace/decode.h"

#include <string.h>
#include <unistd.h>

#include "base/duration.h"

/* Bits of common_flags, and of sched_switch's prev_state; the same since Linux 4.14. */
#define FLAG_IN_INTERRUPT (0x08 | 0x10 | 0x40)
#define STATE_ENDED (0x10 | 0x20)
#define STATE_IDLE 0x80
#define STATE_ANY_SLEEP 0xff

/* A cached name expires, because a thread may rename itself or exec. */
#define NAME_LIFETIME_NS (200 * NS_PER_MS)

struct record {
	struct trace_decoder *decoder;
	const struct trace_sample *sample;
	const struct tracepoint *point;
	struct trace_target *target; /* the CPU that wrote the record; NULL if it is no target */
	struct trace_event event;
};

static uint64_t number(const struct record *record, int field)
{
	return trace_data_number(record->sample->data, &record->point->format.fields[field]);
}

#define TEXT(record, field, array)                                                               \
	trace_data_text((record)->sample->data, &(record)->point->format.fields[field], (array), \
			sizeof(array))

static struct trace_decoder_name *known_name(struct trace_decoder *decoder, pid_t host_tid)
{
	return &decoder->names[(unsigned)host_tid % ARRAY_SIZE(decoder->names)];
}

static const char *name_of(struct trace_decoder *decoder, const struct task_ids *ids,
			   uint64_t now_ns)
{
	struct trace_decoder_name *known = known_name(decoder, ids->host_tid);

	if (known->host_tid != ids->host_tid)
		*known = (struct trace_decoder_name){ .host_tid = ids->host_tid };
	if (!known->read_ns || now_ns > known->read_ns + NAME_LIFETIME_NS) {
		task_read_name(decoder->tasks, task_view_id(decoder->tasks, ids), known->name,
			       &known->is_kernel);
		known->read_ns = now_ns;
	}
	return known->name;
}

/* tracefs does not record a thread's process. Returns 0 if the thread has already exited. */
static pid_t process_of(struct trace_decoder *decoder, const struct task_ids *ids, uint64_t now_ns)
{
	struct trace_decoder_name *known = known_name(decoder, ids->host_tid);

	name_of(decoder, ids, now_ns);
	if (!known->pid)
		known->pid = task_read_process(decoder->tasks, task_view_id(decoder->tasks, ids));
	return known->pid;
}

static bool is_ours(const struct trace_decoder *decoder, pid_t pid, pid_t host_tid)
{
	if (pid == decoder->our_pid)
		return true;
	FOR_EACH(target, decoder->targets->list, decoder->targets->count)
		if ((pid && target->measurer.pid == pid) ||
		    (host_tid && target->measurer.host_tid == host_tid))
			return true;
	return false;
}

static void identify_task(struct record *record)
{
	const struct trace_sample *sample = record->sample;
	struct trace_task *task = &record->event.task;
	struct task_ids *measurer = record->target ? &record->target->measurer : NULL;

	task->ids = (struct task_ids){
		.host_tid = (pid_t)trace_data_number(sample->data, &record->point->format.pid),
		.pid = MAX(sample->pid, 0),
		.tid = MAX(sample->tid, 0),
	};
	if (!record->decoder->tasks->in_pid_namespace)
		task->ids.tid = task->ids.host_tid;
	if (measurer && measurer->tid && measurer->tid == task->ids.tid)
		measurer->host_tid = task->ids.host_tid;
	task->is_measuring =
		measurer && task->ids.host_tid && measurer->host_tid == task->ids.host_tid;
}

static void emit(struct record *record, enum trace_event_type type, int cpu)
{
	const struct trace_sink *sink = &record->decoder->sink;

	record->event.type = type;
	record->event.cpu = cpu;
	sink->on_event(sink->context, &record->event);
}

/* Emits an event that concerns the CPU that wrote the record. */
static void emit_local(struct record *record, enum trace_event_type type)
{
	struct trace_task *task = &record->event.task;

	if (!record->target)
		return;
	if (!task->is_measuring && task->ids.host_tid) {
		task->is_quietcore = is_ours(record->decoder, task->ids.pid, task->ids.host_tid);
		/* A switch brings the name that the thread had then. /proc may show a newer one. */
		if (!task->name[0])
			STR_COPY(task->name,
				 name_of(record->decoder, &task->ids, record->sample->time_ns));
	}
	emit(record, type, record->target->cpu);
}

/* Writes who woke a thread or sent an IPI as the name of the event's cause. */
static void name_origin(struct record *record, enum trace_event_type type)
{
	const struct trace_sample *sample = record->sample;
	struct trace_event *event = &record->event;
	const struct task_ids *ids = &event->task.ids;

	if (event->in_interrupt || !ids->host_tid) {
		STR_FORMAT(event->cause.name, "%s CPU %d",
			   event->in_interrupt ? "an interrupt on" : "idle", sample->cpu);
		return;
	}

	const char *name = name_of(record->decoder, ids, sample->time_ns);
	bool is_kernel_sender =
		type == TRACE_IPI_SENT && known_name(record->decoder, ids->host_tid)->is_kernel;
	if (*name)
		STR_FORMAT(event->cause.name, "%s%s", is_kernel_sender ? KERNEL_SENDER_PREFIX : "",
			   name);
	else if (ids->tid)
		STR_FORMAT(event->cause.name, "thread %d", ids->tid);
	else
		STR_FORMAT(event->cause.name, "host thread %d", ids->host_tid);
}

/* Emits an event that is aimed at `cpu`, if that CPU is a target. */
static void emit_remote(struct record *record, enum trace_event_type type, int64_t cpu)
{
	const struct trace_sample *sample = record->sample;
	const struct trace_target *target = trace_targets_find(record->decoder->targets, cpu);
	struct trace_event *event = &record->event;

	if (!target)
		return;
	event->in_interrupt =
		trace_data_number(sample->data, &record->point->format.flags) & FLAG_IN_INTERRUPT;
	if (!event->cause.name[0])
		name_origin(record, type);
	event->is_local = cpu == sample->cpu;
	if (type == TRACE_IPI_SENT && event->is_local && event->channel == IPI_CALL)
		event->channel = IPI_WORK; /* the only call that a CPU makes to itself by IPI */
	emit(record, type, target->cpu);
}

static void remember_name(struct record *record, pid_t host_tid, const char *name)
{
	struct trace_decoder_name *known = known_name(record->decoder, host_tid);

	if (known->host_tid != host_tid)
		*known = (struct trace_decoder_name){ .host_tid = host_tid };
	STR_COPY(known->name, name);
}

static enum trace_task_state task_state_of(uint64_t prev_state)
{
	if (prev_state & STATE_ENDED)
		return TASK_ENDED;
	if (prev_state & STATE_IDLE)
		return TASK_IDLE;
	return prev_state & STATE_ANY_SLEEP ? TASK_BLOCKED : TASK_PREEMPTED;
}

static void decode_switch(struct record *record)
{
	struct trace_event *event = &record->event;

	pid_t next = (pid_t)number(record, 3);

	TEXT(record, 0, event->task.name);
	TEXT(record, 2, event->cause.name);
	remember_name(record, next, event->cause.name);
	event->state = task_state_of(number(record, 1));
	event->cause.kind = CAUSE_THREAD;
	event->cause.task.host_tid = next;
	if (!record->decoder->tasks->in_pid_namespace)
		event->cause.task.tid = next;
	event->rank = (int)number(record, 4);
	event->is_to_measuring =
		record->target && next && record->target->measurer.host_tid == next;
	emit_local(record, TRACE_SWITCH);
}

static void name_softirq(uint64_t vector, struct cause_id *out)
{
	static const char *const names[] = { "HI",	 "TIMER",   "NET_TX", "NET_RX",	 "BLOCK",
					     "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };

	out->kind = CAUSE_SOFTIRQ;
	if (vector < ARRAY_SIZE(names))
		STR_COPY(out->name, names[vector]);
	else
		STR_FORMAT(out->name, "softirq %u", (unsigned)vector);
}

/* Arm describes an IPI in words. The common ones get the names that they have on x86. */
static void name_ipi(struct record *record, int field, bool set_name)
{
	static const struct {
		const char *words, *name;
		enum trace_ipi_channel channel;
	} known[] = {
		{ "Rescheduling", "reschedule", IPI_RESCHEDULE },
		{ "Function call", "call_function", IPI_CALL },
		{ "IRQ work", "irq_work", IPI_WORK },
	};
	const char *name = tracepoints_string(record->decoder->points, number(record, field));

	FOR_EACH(ipi, known, ARRAY_SIZE(known))
		if (str_after(name, ipi->words)) {
			name = ipi->name;
			record->event.channel = ipi->channel;
		}
	if (set_name)
		STR_COPY(record->event.cause.name, *name ? name : "IPI");
}

static void decode_device(struct record *record)
{
	struct cause_id *cause = &record->event.cause;

	*cause = (struct cause_id){ .kind = CAUSE_IRQ, .is_device = true };
	cause->irq = (int)number(record, 0);
	TEXT(record, 1, cause->name);
	/* On Arm, the handler named "IPI" surrounds ipi_entry, which also has the IPI's reason. */
	if (!str_equal(cause->name, "IPI") || !record->decoder->points->string_count)
		emit_local(record, TRACE_ENTER);
}

static void decode_nmi(struct record *record)
{
	struct trace_event *event = &record->event;

	event->cause = cause_id_of_kind(CAUSE_NMI);
	event->function = number(record, 0);
	event->time_ns -= MIN(number(record, 1), event->time_ns);
	emit_local(record, TRACE_ENTER);
	event->time_ns = record->sample->time_ns;
	emit_local(record, TRACE_EXIT);
}

/* Emits the entry and the exit of a handler that began at the record's start time. */
static void emit_span(struct record *record)
{
	record->event.time_ns = number(record, 0) + record->sample->clock_offset_ns;
	emit_local(record, TRACE_ENTER);
	record->event.time_ns = record->sample->time_ns;
	emit_local(record, TRACE_EXIT);
}

static void decode_irq_noise(struct record *record)
{
	struct cause_id *cause = &record->event.cause;

	TEXT(record, 2, cause->name);

	const struct tracepoint_row *vector = tracepoints_vector(cause->name);
	if (vector)
		cause->kind = vector->kind;
	else
		cause->kind = str_equal(cause->name, "IPI") ? CAUSE_IPI : CAUSE_IRQ;
	cause->is_device = !vector && cause->kind == CAUSE_IRQ;
	cause->irq = cause->is_device ? (int)number(record, 1) : 0;
	record->event.channel = vector ? vector->channel : IPI_NO_CHANNEL;
	emit_span(record);
}

/*
 * The record describes one run of one thread. It becomes a switch from the measuring thread to that
 * thread, and a switch back.
 */
static void decode_thread_noise(struct record *record)
{
	struct trace_event *event = &record->event;
	struct trace_task thread = event->task;

	if (!record->target)
		return;
	TEXT(record, 2, thread.name);
	if (thread.ids.host_tid)
		thread.ids.pid = process_of(record->decoder, &thread.ids, event->time_ns);

	struct trace_task measurer = { .ids = record->target->measurer, .is_measuring = true };
	event->time_ns = number(record, 0) + record->sample->clock_offset_ns;
	event->task = measurer;
	event->cause = (struct cause_id){ .kind = CAUSE_THREAD, .task = thread.ids };
	STR_COPY(event->cause.name, thread.name);
	event->state = TASK_PREEMPTED;
	emit_local(record, TRACE_SWITCH);

	event->time_ns = record->sample->time_ns;
	event->task = thread;
	event->cause = (struct cause_id){ .kind = CAUSE_THREAD, .task = measurer.ids };
	event->state = TASK_IDLE;
	event->is_to_measuring = true;
	emit_local(record, TRACE_SWITCH);
}

static void decode_ipi_sent(struct record *record)
{
	const struct tracepoint *point = record->point;

	if (str_equal(point->row->fields[1], "reason"))
		name_ipi(record, 1, false);
	else
		record->event.channel = number(record, 1) ? IPI_CALL : IPI_RESCHEDULE;
	if (point->row->role == ROLE_IPI_TO_CPU) {
		emit_remote(record, TRACE_IPI_SENT, (int64_t)number(record, 0));
		return;
	}

	struct trace_data mask = trace_data_array(record->sample->data, &point->format.fields[0]);
	struct cpuset targets = { 0 };
	memcpy(targets.words, mask.bytes, MIN(mask.size, sizeof(targets.words)));
	cpuset_remove(&targets, record->sample->cpu);
	CPUSET_FOR_EACH(cpu, &targets)
		emit_remote(record, TRACE_IPI_SENT, cpu);
}

static void decode_arrival(struct record *record)
{
	record->event.cause.task.host_tid = (pid_t)number(record, 1);
	TEXT(record, 2, record->event.arrival_name);
	record->event.rank = (int)number(record, 3);
}

static void decode_migration(struct record *record)
{
	const struct trace_targets *targets = record->decoder->targets;
	const struct trace_target *from = trace_targets_find(targets, (int64_t)number(record, 4));
	const struct trace_target *to = trace_targets_find(targets, (int64_t)number(record, 0));

	decode_arrival(record);
	if (from)
		emit(record, TRACE_DEPART, from->cpu);
	emit(record, TRACE_MIGRATE, to ? to->cpu : TRACE_NO_CPU);
}

static void decode_fork(struct record *record)
{
	record->event.cause.task.host_tid = (pid_t)number(record, 1);
	emit(record, TRACE_FORK, TRACE_NO_CPU);
}

static void decode_record(struct record *record)
{
	const struct tracepoint_row *row = record->point->row;
	struct trace_event *event = &record->event;

	event->cause.kind = row->kind;
	switch (row->role) {
	case ROLE_SWITCH:
		decode_switch(record);
		break;
	case ROLE_WAKING:
		event->cause.task.host_tid = (pid_t)number(record, 1);
		emit_remote(record, TRACE_WAKING, (int64_t)number(record, 0));
		break;
	case ROLE_WAKEUP:
		decode_arrival(record);
		emit_remote(record, TRACE_WAKEUP, (int64_t)number(record, 0));
		break;
	case ROLE_MIGRATE:
		decode_migration(record);
		break;
	case ROLE_FORK:
		decode_fork(record);
		break;
	case ROLE_VECTOR:
		STR_COPY(event->cause.name, record->point->label);
		event->channel = row->channel;
		event->has_no_exit = row->has_no_exit;
		emit_local(record, TRACE_ENTER);
		break;
	case ROLE_DEVICE:
		decode_device(record);
		break;
	case ROLE_SOFTIRQ:
		name_softirq(number(record, 0), &event->cause);
		emit_local(record, TRACE_ENTER);
		break;
	case ROLE_NAMED_IPI:
		event->cause.kind = CAUSE_IPI;
		name_ipi(record, 0, true);
		emit_local(record, TRACE_ENTER);
		break;
	case ROLE_EXIT:
		emit_local(record, TRACE_EXIT);
		break;
	case ROLE_NMI:
		decode_nmi(record);
		break;
	case ROLE_FUNCTION:
		event->scope = row->scope;
		event->function = row->fields[0] ? number(record, 0) : FUNCTION_TLB_FLUSH;
		emit_local(record, TRACE_FUNCTION);
		break;
	case ROLE_IPI_TO_CPU:
	case ROLE_IPI_TO_MASK:
		decode_ipi_sent(record);
		break;
	case ROLE_NMI_NOISE:
		event->cause = cause_id_of_kind(CAUSE_NMI);
		emit_span(record);
		break;
	case ROLE_IRQ_NOISE:
		decode_irq_noise(record);
		break;
	case ROLE_SOFTIRQ_NOISE:
		name_softirq(number(record, 1), &event->cause);
		emit_span(record);
		break;
	case ROLE_THREAD_NOISE:
		decode_thread_noise(record);
		break;
	}
}

void trace_decoder_init(struct trace_decoder *decoder, const struct tracepoints *points,
			const struct trace_request *request)
{
	*decoder = (struct trace_decoder){ points, request->tasks, request->targets, request->sink,
					   getpid() };
}

void trace_decode(struct trace_decoder *decoder, const struct trace_sample *sample)
{
	int id = trace_data_id(sample->data);

	FOR_EACH(point, decoder->points->points, decoder->points->count) {
		if (point->format.id != id)
			continue;

		struct record record = {
			.decoder = decoder,
			.sample = sample,
			.point = point,
			.target = trace_targets_find(decoder->targets, sample->cpu),
			.event.time_ns = sample->time_ns,
		};
		identify_task(&record);
		decode_record(&record);
		return;
	}
}
