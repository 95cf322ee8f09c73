/*
 * There is a function for each role of a tracepoint. trace/tracepoints.h lists the fields of each
 * role, which are read here by their position.
 */

#include "trace/decode.h"

#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "trace/clock.h"
#include "trace/draft.h"

/* Bits of common_flags, and of sched_switch's prev_state; the same since Linux 4.14. */
#define FLAG_IN_INTERRUPT (0x08 | 0x10 | 0x40)
#define STATE_UNINTERRUPTIBLE 0x02
#define STATE_STOPPED (0x04 | 0x08)
#define STATE_ENDED (0x10 | 0x20)
#define STATE_IDLE 0x80
#define STATE_ANY_SLEEP 0xff

/* A cached name expires, because a thread may rename itself or exec. */
#define NAME_LIFETIME_NS (200 * NS_PER_MS)

struct record {
	struct trace_draft draft; /* first, so that name_task finds the record */
	struct trace_decoder *decoder;
	const struct trace_sample *sample;
	const struct tracepoint *point;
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

static void name_task(struct trace_draft *draft)
{
	struct record *record = (struct record *)draft;
	struct trace_task *task = &draft->event.task;

	STR_COPY(task->name, name_of(record->decoder, &task->ids, record->sample->time_ns));
	draft->is_kernel = known_name(record->decoder, task->ids.host_tid)->is_kernel;
}

/* Fills in the time and the running thread, which every record has. */
static void describe_task(struct record *record)
{
	const struct trace_sample *sample = record->sample;
	struct trace_event *event = &record->draft.event;

	event->time_ns = sample->time_ns;
	event->task.ids = (struct task_ids){
		.host_tid = (pid_t)trace_data_number(sample->data, &record->point->format.pid),
		.pid = MAX(sample->pid, 0),
		.tid = MAX(sample->tid, 0),
	};
	event->task.cgroup_id = sample->cgroup_id;
	trace_draft_identify(&record->draft);
}

static void emit_remote(struct record *record, enum trace_event_type type, int64_t cpu)
{
	record->draft.event.in_interrupt =
		trace_data_number(record->sample->data, &record->point->format.flags) &
		FLAG_IN_INTERRUPT;
	trace_draft_emit_remote(&record->draft, type, cpu);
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
	struct trace_event *event = &record->draft.event;

	pid_t next = (pid_t)number(record, 3);

	TEXT(record, 0, event->task.name);
	TEXT(record, 2, event->cause.name);
	remember_name(record, next, event->cause.name);
	event->state = task_state_of(number(record, 1));
	if (number(record, 1) & STATE_UNINTERRUPTIBLE)
		event->place.flags |= PLACE_UNINTERRUPTIBLE;
	if (number(record, 1) & STATE_STOPPED)
		event->place.flags |= PLACE_STOPPED;
	event->cause.task.host_tid = next;
	event->rank = (int)number(record, 4);
	trace_draft_emit_switch(&record->draft);
}

/* The constant string to which a field points. */
static const char *string(const struct record *record, int field)
{
	return tracepoints_string(record->decoder->points, number(record, field));
}

static void decode_device(struct record *record)
{
	char name[CAUSE_NAME_SIZE];

	TEXT(record, 1, name);
	trace_draft_emit_device(&record->draft, (int)number(record, 0), name,
				record->decoder->points->string_count);
}

/* Emits the entry and the exit of a handler that began at the record's start time. */
static void emit_span(struct record *record)
{
	record->draft.event.time_ns = number(record, 0) + record->sample->clock_offset_ns;
	trace_draft_emit_local(&record->draft, TRACE_ENTER);
	record->draft.event.time_ns = record->sample->time_ns;
	trace_draft_emit_local(&record->draft, TRACE_EXIT);
}

static void decode_irq_noise(struct record *record)
{
	struct cause_id *cause = &record->draft.event.cause;

	TEXT(record, 2, cause->name);

	const struct tracepoint_row *vector = tracepoints_vector(cause->name);
	if (vector)
		cause->kind = vector->kind;
	else
		cause->kind = str_equal(cause->name, "IPI") ? CAUSE_IPI : CAUSE_IRQ;
	cause->is_device = !vector && cause->kind == CAUSE_IRQ;
	cause->irq = cause->is_device ? (int)number(record, 1) : 0;
	record->draft.event.channel = vector ? vector->channel : IPI_NO_CHANNEL;
	emit_span(record);
}

/*
 * The record describes one run of one thread. It becomes a switch from the measuring thread to that
 * thread, and a switch back.
 */
static void decode_thread_noise(struct record *record)
{
	struct trace_event *event = &record->draft.event;
	struct trace_task thread = event->task;

	if (!record->draft.target)
		return;
	TEXT(record, 2, thread.name);
	if (thread.ids.host_tid)
		thread.ids.pid = process_of(record->decoder, &thread.ids, event->time_ns);

	struct trace_task measurer = { .ids = record->draft.target->measurer,
				       .is_measuring = true };
	event->time_ns = number(record, 0) + record->sample->clock_offset_ns;
	event->task = measurer;
	event->cause = (struct cause_id){ .kind = CAUSE_THREAD, .task = thread.ids };
	STR_COPY(event->cause.name, thread.name);
	event->state = TASK_PREEMPTED;
	trace_draft_emit_local(&record->draft, TRACE_SWITCH);

	event->time_ns = record->sample->time_ns;
	event->task = thread;
	event->cause = (struct cause_id){ .kind = CAUSE_THREAD, .task = measurer.ids };
	event->state = TASK_IDLE;
	event->is_to_measuring = true;
	trace_draft_emit_local(&record->draft, TRACE_SWITCH);
}

static void decode_ipi_sent(struct record *record)
{
	const struct tracepoint *point = record->point;

	if (str_equal(point->row->fields[1], "reason"))
		record->draft.event.channel = trace_draft_channel_of(string(record, 1));
	else
		record->draft.event.channel = number(record, 1) ? IPI_CALL : IPI_RESCHEDULE;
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
	record->draft.event.cause.task.host_tid = (pid_t)number(record, 1);
	TEXT(record, 2, record->draft.event.arrival_name);
	record->draft.event.rank = (int)number(record, 3);
}

static void decode_timer_start(struct record *record)
{
	uint64_t deadline_ns = number(record, 1);

	record->draft.event.timer =
		(struct trace_timer){ number(record, 0), deadline_ns,
				      number(record, 2) - MIN(number(record, 2), deadline_ns) };
	trace_draft_emit(&record->draft, TRACE_TIMER_SET, record->draft.cpu);
}

/*
 * The record does not name the timer's clock, but has about the time that it showed. The clocks
 * drift from ours, so the offset must be that of the expiry, and not of the start.
 */
static void decode_timer_expiry(struct record *record)
{
	static const clockid_t clocks[] = { CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_TAI,
					    CLOCK_BOOTTIME };
	struct trace_event *event = &record->draft.event;

	FOR_EACH(clock, clocks, ARRAY_SIZE(clocks)) {
		int64_t offset_ns =
			trace_clock_offset_from_ns(*clock) +
			(*clock == CLOCK_MONOTONIC ? record->decoder->namespace_offset_ns : 0);
		int64_t age_ns = (int64_t)(event->time_ns - number(record, 2) - offset_ns);

		if (age_ns > -(int64_t)NS_PER_MS && age_ns < (int64_t)NS_PER_S / 2) {
			event->timer =
				(struct trace_timer){ number(record, 1), .offset_ns = offset_ns };
			break;
		}
	}
	trace_draft_emit(&record->draft, TRACE_TIMER_EXPIRY, record->draft.cpu);
}

static void decode_function(struct record *record)
{
	const struct tracepoint_row *row = record->point->row;
	struct trace_event *event = &record->draft.event;

	if (row->fields[1] && record->decoder->wants_timers)
		decode_timer_expiry(record);
	event->scope = row->scope;
	event->function = row->fields[0] ? number(record, 0) : FUNCTION_TLB_FLUSH;
	trace_draft_emit_local(&record->draft, TRACE_FUNCTION);
}

static void decode_record(struct record *record)
{
	const struct tracepoint_row *row = record->point->row;
	struct trace_draft *draft = &record->draft;
	struct trace_event *event = &draft->event;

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
		decode_arrival(record);
		trace_draft_emit_migration(draft, (int64_t)number(record, 4),
					   (int64_t)number(record, 0));
		break;
	case ROLE_FORK:
		event->cause.task.host_tid = (pid_t)number(record, 1);
		trace_draft_emit(draft, TRACE_FORK, TRACE_NO_CPU);
		break;
	case ROLE_VECTOR:
		trace_draft_emit_vector(draft, row, record->point->label);
		break;
	case ROLE_DEVICE:
		decode_device(record);
		break;
	case ROLE_SOFTIRQ:
		trace_draft_emit_softirq(draft, number(record, 0));
		break;
	case ROLE_NAMED_IPI:
		trace_draft_emit_named_ipi(draft, string(record, 0));
		break;
	case ROLE_EXIT:
		trace_draft_emit_local(draft, TRACE_EXIT);
		break;
	case ROLE_NMI:
		trace_draft_emit_nmi(draft, number(record, 0), number(record, 1));
		break;
	case ROLE_FUNCTION:
		decode_function(record);
		break;
	case ROLE_TIMER_START:
		decode_timer_start(record);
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
		event->cause = trace_draft_softirq(number(record, 1));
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
	*decoder = (struct trace_decoder){ points,
					   request->tasks,
					   request->targets,
					   request->sink,
					   getpid(),
					   request->wants & TRACE_WANT_TIMERS,
					   trace_clock_namespace_offset_ns() };
}

void trace_decode(struct trace_decoder *decoder, const struct trace_sample *sample)
{
	int id = trace_data_id(sample->data);

	FOR_EACH(point, decoder->points->points, decoder->points->count) {
		if (point->format.id != id)
			continue;

		struct record record = {
			.draft = { &decoder->sink, decoder->tasks, decoder->targets,
				   decoder->our_pid, name_task, sample->cpu },
			.decoder = decoder,
			.sample = sample,
			.point = point,
		};
		describe_task(&record);
		decode_record(&record);
		return;
	}
}
