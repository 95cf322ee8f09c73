/* There is a function for each layout in trace/bpf/records.h. trace/draft.h does the rest. */

#include "trace/bpf/decode.h"

#include <string.h>
#include <unistd.h>

#include "trace/bpf/stall_records.h"
#include "trace/draft.h"

/* Bits of a thread's state in the kernel; the same since Linux 4.14, or since they came. */
#define STATE_STOPPED (0x4 | 0x8 | 0x8000) /* stopped, traced or frozen */
#define STATE_DEAD 0x80
#define STATE_IDLE 0x402
/* With a sleep that another CPU is ending, a wait for an RT lock, and the freezer. */
#define STATE_ANY_SLEEP (0x7f | 0x200 | 0x1000 | 0x8000)

#if defined(__aarch64__)
#define IPIS_ARE_NAMED true
#else
#define IPIS_ARE_NAMED false
#endif

static const char *const vector_names[] = {
#define VECTOR_NAME(name) #name,
	RECORD_VECTORS(VECTOR_NAME)
};

static const enum cause_kind handler_kinds[] = {
	[RECORD_HANDLER_IRQ] = CAUSE_IRQ,
	[RECORD_HANDLER_IPI] = CAUSE_IPI,
	[RECORD_HANDLER_SOFTIRQ] = CAUSE_SOFTIRQ,
};

static const enum trace_event_type fault_types[] = {
	[RECORD_FAULT_BEGIN] = TRACE_FAULT,
	[RECORD_FAULT_MINOR_END] = TRACE_MINOR_FAULT_END,
	[RECORD_FAULT_MAJOR_END] = TRACE_MAJOR_FAULT_END,
};

static const enum trace_function_scope function_scopes[] = {
	[RECORD_FUNCTION_CALL] = FUNCTION_OF_IPI,
	[RECORD_FUNCTION_TLB_FLUSH] = FUNCTION_OF_IPI,
};

/* `out` must be zeroed. A thread that renames itself meanwhile can leave the name without its end.
 */
static void copy_name(char out[TASK_NAME_SIZE], const void *name)
{
	memcpy(out, name, strnlen(name, TASK_NAME_SIZE - 1));
}

static struct task_ids ids_of(const struct record_task *task)
{
	return (struct task_ids){ task->host_tid, task->pid, task->tid };
}

static void describe_task(struct trace_draft *draft, const struct record_task *task)
{
	draft->event.task.ids = ids_of(task);
	draft->event.task.cgroup_id = task->cgroup_id;
	copy_name(draft->event.task.name, task->name);
	draft->event.task.has_rank = true;
	draft->event.task.rank = task->rank;
	draft->is_kernel = task->is_kernel;
	trace_draft_identify(draft);
}

static enum trace_task_state task_state_of(uint32_t state)
{
	if (state & STATE_DEAD)
		return TASK_ENDED;
	if ((state & STATE_IDLE) == STATE_IDLE)
		return TASK_IDLE;
	return state & STATE_ANY_SLEEP ? TASK_BLOCKED : TASK_PREEMPTED;
}

static void decode_switch(struct trace_draft *draft, const struct record_switch *record)
{
	struct trace_event *event = &draft->event;

	event->state = task_state_of(record->event.head.value);
	event->rank = record->event.task.rank;
	event->place = record->place;
	event->address = record->address;
	if (record->event.head.value & STATE_STOPPED)
		event->place.flags |= PLACE_STOPPED;
	event->cause.task = ids_of(&record->next);
	event->cause.cgroup_id = record->next.cgroup_id;
	copy_name(event->cause.name, record->next.name);
	trace_draft_emit_switch(draft);
}

static void decode_arrival(struct trace_draft *draft, const struct record_arrival *record)
{
	const struct record_head *head = &record->event.head;
	struct trace_event *event = &draft->event;

	event->cause.task.host_tid = record->host_tid;
	event->rank = record->rank;
	copy_name(event->arrival_name, record->name);
	if (head->type == RECORD_FORK)
		trace_draft_emit(draft, TRACE_FORK, TRACE_NO_CPU);
	else if (head->type == RECORD_MIGRATE)
		trace_draft_emit_migration(draft, record->from_cpu, head->value);
	else
		trace_draft_emit_remote(draft,
					head->type == RECORD_WAKING ? TRACE_WAKING : TRACE_WAKEUP,
					head->value);
}

static void decode_ipi_sent(struct trace_draft *draft, const struct record_ipi *record)
{
	if (record->reason[0])
		draft->event.channel = trace_draft_channel_of(record->reason);
	else
		draft->event.channel = record->is_call ? IPI_CALL : IPI_RESCHEDULE;
	for (uint64_t cpus = record->cpus; cpus; cpus &= cpus - 1)
		trace_draft_emit_remote(draft, TRACE_IPI_SENT,
					record->event.head.value + __builtin_ctzll(cpus));
}

static void decode_function(struct trace_draft *draft, const struct record_function *record)
{
	enum record_function_kind kind = record->event.head.value;

	draft->event.scope = function_scopes[kind];
	draft->event.function =
		kind == RECORD_FUNCTION_TLB_FLUSH ? FUNCTION_TLB_FLUSH : record->address;
	trace_draft_emit_local(draft, TRACE_FUNCTION);
}

/* One record has what perf gives in two, so the timer needs no address. */
static void decode_deadline(const struct bpf_decoder *decoder, struct trace_draft *draft,
			    const struct capture_function *record)
{
	if (!record->deadline_ns || !(decoder->request->wants & TRACE_WANT_TIMERS))
		return;
	draft->event.timer = (struct trace_timer){
		.deadline_ns = timebase_noise_ns(decoder->timebase, record->deadline_ns),
		.slack_ns = record->slack_ns,
	};
	trace_draft_emit(draft, TRACE_TIMER_EXPIRY, draft->cpu);
}

/* For the records that start with a struct record_event. */
static void decode_event(const struct bpf_decoder *decoder, struct trace_draft *draft,
			 const void *record, size_t size)
{
	const struct record_head *head = record;
	const struct record_named *named = record;
	const struct record_function *function = record;

	switch (head->type) {
	case RECORD_VECTOR:
		trace_draft_emit_vector(draft, decoder->vectors[head->value],
					vector_names[head->value]);
		break;
	case RECORD_SOFTIRQ:
		trace_draft_emit_softirq(draft, head->value);
		break;
	case RECORD_DEVICE:
		trace_draft_emit_device(draft, head->value, named->name, IPIS_ARE_NAMED);
		break;
	case RECORD_NAMED_IPI:
		trace_draft_emit_named_ipi(draft, named->name);
		break;
	case RECORD_NMI:
		trace_draft_emit_nmi(draft, function->address, head->value);
		break;
	case RECORD_FUNCTION:
		decode_function(draft, function);
		break;
	case RECORD_SWITCH:
		decode_switch(draft, record);
		break;
	case RECORD_WAKING:
	case RECORD_WAKEUP:
	case RECORD_MIGRATE:
	case RECORD_FORK:
		draft->event.stack = capture_decoder_stack(
			decoder->capture, ((const struct record_arrival *)record)->stack);
		decode_arrival(draft, record);
		break;
	case RECORD_IPI_SENT:
		draft->event.stack = capture_decoder_stack(
			decoder->capture, ((const struct record_ipi *)record)->stack);
		decode_ipi_sent(draft, record);
		break;
	default:
		if (head->type == CAPTURE_TIMER && size >= sizeof(struct capture_function))
			decode_deadline(decoder, draft, record);
		if (capture_decode(decoder->capture, head, size, &draft->event))
			trace_draft_emit_local(draft, draft->event.type);
	}
}

static void decode_stall(const struct bpf_decoder *decoder, struct trace_draft *draft,
			 const struct record_head *head)
{
	static const enum trace_event_type place_types[] = {
		[STALL_TICK] = TRACE_TICK_PLACE,
		[STALL_FAULT] = TRACE_FAULT,
		[STALL_CALL_BEGIN] = TRACE_CALL_BEGIN,
		[STALL_CALL_END] = TRACE_CALL_END,
		[STALL_RECLAIM_BEGIN] = TRACE_RECLAIM_BEGIN,
		[STALL_RECLAIM_END] = TRACE_RECLAIM_END,
	};
	struct trace_event *event = &draft->event;

	if (head->type == STALL_STACK) {
		event->cause.task.host_tid = ((const struct stall_stack *)head)->host_tid;
		event->stack = capture_decoder_stack(decoder->capture, head->value);
		trace_draft_emit(draft, TRACE_STALL_STACK, TRACE_NO_CPU);
	} else if (head->type == STALL_PROGRESS || head->type == STALL_SIGNAL) {
		event->cause.task.host_tid = head->value;
		trace_draft_emit(draft,
				 head->type == STALL_SIGNAL ? TRACE_SIGNALLED : TRACE_PROGRESS,
				 TRACE_NO_CPU);
	} else if (head->type == STALL_DISK) {
		event->cause.task.host_tid = head->value;
		STR_FORMAT(event->cause.name, "%.*s", RECORD_DEVICE_SIZE,
			   ((const struct stall_disk *)head)->name);
		trace_draft_emit(draft, TRACE_STALL_DISK, draft->cpu);
	} else {
		event->place = ((const struct stall_place *)head)->place;
		event->address = ((const struct stall_place *)head)->address;
		trace_draft_emit(draft, place_types[head->type], draft->cpu);
	}
}

void bpf_decoder_init(struct bpf_decoder *decoder, const struct trace_request *request,
		      const struct timebase *timebase, struct capture_decoder *capture)
{
	*decoder = (struct bpf_decoder){ request, timebase, capture, getpid() };
	for (size_t i = 0; i < RECORD_VECTOR_COUNT; i++) {
		decoder->vectors[i] = tracepoints_vector(vector_names[i]);
		assert(decoder->vectors[i]);
	}
}

void bpf_decode(const struct bpf_decoder *decoder, struct bpf_decoder_cpu *cpu,
		const struct record_head *record, size_t size)
{
	const struct trace_request *request = decoder->request;
	struct trace_draft draft = {
		&request->sink,
		request->tasks,
		request->targets,
		decoder->our_pid,
		.cpu = cpu->number,
		.event.time_ns = timebase_noise_ns(decoder->timebase, record->time_ns),
		.event.in_interrupt = record->in_interrupt,
	};

	if (record->type >= STALL_FIRST_RECORD) {
		decode_stall(decoder, &draft, record);
		return;
	}
	if (record->type == RECORD_FAULT) {
		trace_draft_emit(&draft, fault_types[record->value], cpu->number);
		return;
	}
	if (record->type == CAPTURE_TICK_STOP || record->type == CAPTURE_STEAL) {
		if (capture_decode(decoder->capture, record, size, &draft.event))
			trace_draft_emit(&draft, draft.event.type, cpu->number);
		return;
	}
	if (record->type == RECORD_EXIT) {
		/* If no record has shown the thread, the handler's entry was not seen either. */
		if (!cpu->knows_task)
			return;
		describe_task(&draft, &cpu->task);
		draft.event.cause.kind = handler_kinds[record->value];
		trace_draft_emit_local(&draft, TRACE_EXIT);
		return;
	}

	const struct record_task *task = &((const struct record_event *)record)->task;
	describe_task(&draft, task);
	decode_event(decoder, &draft, record, size);
	cpu->task = record->type == RECORD_SWITCH ? ((const struct record_switch *)record)->next
						  : *task;
	cpu->knows_task = true;
}

void bpf_decode_cgroup(const struct bpf_decoder *decoder, const struct record_cgroup *record)
{
	const struct trace_sink *sink = &decoder->request->sink;
	char path[sizeof(record->names) + 1] = "/", *end = path;

	if (!sink->on_cgroup || record->depth > RECORD_CGROUP_DEPTH)
		return;
	for (size_t i = record->depth; i-- > 0;) {
		*end++ = '/';
		end = mempcpy(end, record->names[i],
			      strnlen(record->names[i], RECORD_CGROUP_NAME_SIZE - 1));
	}
	sink->on_cgroup(sink->context, record->id, path);
}
