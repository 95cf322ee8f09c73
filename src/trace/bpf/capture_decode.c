/* Stacks go to the stack table, and the other records become events that refer to them. */

#include "trace/bpf/capture_decode.h"

#include <string.h>

#include "trace/draft.h"

static_assert(CAPTURE_KERNEL_DEPTH <= STACK_TABLE_KERNEL_DEPTH, "the table takes every frame");
static_assert(CAPTURE_USER_BYTES <= STACK_TABLE_USER_BYTES, "the table takes the whole copy");

/* Puts the kernel's saved registers in DWARF's order. False for a 32-bit program. */
#if defined(__x86_64__)
static bool order_registers(const __u64 *saved, uint64_t *out)
{
	enum {
		R15,
		R14,
		R13,
		R12,
		BP,
		BX,
		R11,
		R10,
		R9,
		R8,
		AX,
		CX,
		DX,
		SI,
		DI
	};
	enum {
		IP = 16,
		CS = 17,
		SP = 19,
		CS_OF_64_BIT = 0x33
	};
	static const uint8_t order[] = { AX, DX,  CX,  BX,  SI,	 DI,  BP,  SP, R8,
					 R9, R10, R11, R12, R13, R14, R15, IP };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		out[i] = saved[order[i]];
	return (uint16_t)saved[CS] == CS_OF_64_BIT;
}
#elif defined(__aarch64__)
static bool order_registers(const __u64 *saved, uint64_t *out)
{
	enum {
		PSTATE = 33,
		PSTATE_32_BIT = 0x10
	};

	/* x0 to x30, the stack pointer and the program counter are already in order. */
	memcpy(out, saved, PSTATE * sizeof(*out));
	return !(saved[PSTATE] & PSTATE_32_BIT);
}
#else
static bool order_registers(UNUSED const __u64 *saved, UNUSED uint64_t *out)
{
	return false;
}
#endif

/* The serial's entry, or else the one that has been unused for longest. */
static struct capture_decoder_entry *entry_for(struct capture_decoder *decoder, uint32_t serial)
{
	uint32_t count = serial / RECORD_CPU_LIMIT, cpu = serial % RECORD_CPU_LIMIT;
	/* The odd factor sets apart CPUs whose counts grow in step. */
	struct capture_decoder_entry *set =
		decoder->entries[(count + cpu * 397) % CAPTURE_DECODER_SETS];
	struct capture_decoder_entry *oldest = set;

	FOR_EACH(entry, set, CAPTURE_DECODER_WAYS) {
		if (entry->serial == serial)
			return entry;
		if (entry->used < oldest->used)
			oldest = entry;
	}
	return oldest;
}

void capture_decoder_add_stack(struct capture_decoder *decoder, const struct capture_stack *stack,
			       uint64_t time_ns)
{
	struct stack_table_sample sample = {
		.time_ns = time_ns,
		.ids = { .host_tid = (pid_t)stack->host_tid,
			 .pid = (pid_t)stack->pid,
			 .tid = (pid_t)stack->tid },
		.host_pid = (pid_t)stack->host_pid,
		.kernel = (const uint64_t *)stack->kernel,
		.kernel_count = MIN((size_t)MAX(stack->kernel_size, 0), sizeof(stack->kernel)) /
				sizeof(stack->kernel[0]),
		.is_of_interrupted = stack->is_of_interrupted,
	};

	if (stack->user_size && order_registers(stack->registers, sample.registers)) {
		sample.has_user_part = true;
		sample.user_stack = stack->user;
		sample.user_stack_size = MIN(stack->user_size, sizeof(stack->user));
	}

	/* Serials wrap around. If an old one is still in use, nobody can tell which is meant. */
	struct capture_decoder_entry *entry = entry_for(decoder, stack->serial);
	uint32_t id = 0;
	if (entry->serial == stack->serial)
		stack_table_count_skipped(decoder->stacks, 1);
	else
		id = stack_table_add(decoder->stacks, &sample);
	*entry = (struct capture_decoder_entry){ stack->serial, id, ++decoder->uses };
}

uint32_t capture_decoder_stack(struct capture_decoder *decoder, uint32_t serial)
{
	struct capture_decoder_entry *entry = serial ? entry_for(decoder, serial) : NULL;

	if (!entry || entry->serial != serial)
		return 0;
	entry->used = ++decoder->uses;
	return entry->id;
}

static void decode_sample(struct capture_decoder *decoder, const void *record,
			  struct trace_event *event)
{
	const struct record_head *head = record;

	event->is_at_sleep = head->type == CAPTURE_SLEEP_SAMPLE;
	event->stack = capture_decoder_stack(decoder, head->value);
}

static void decode_raise(struct capture_decoder *decoder, const void *record,
			 struct trace_event *event)
{
	const struct capture_raise *raise = record;

	event->cause = trace_draft_softirq(raise->event.head.value);
	event->stack = capture_decoder_stack(decoder, raise->stack);
}

static void decode_tick_stop(UNUSED struct capture_decoder *decoder, const void *record,
			     struct trace_event *event)
{
	event->tick_dependencies = ((const struct record_head *)record)->value;
}

static void decode_steal(UNUSED struct capture_decoder *decoder, const void *record,
			 struct trace_event *event)
{
	event->runtime_ns = ((const struct capture_steal *)record)->steal_ns;
}

static void name_origin(const struct capture_origin *origin, struct cause_id *out)
{
	const char *name = (const char *)origin->name;

	out->task = (struct task_ids){ .host_tid = (pid_t)origin->host_tid,
				       .pid = (pid_t)origin->pid,
				       .tid = (pid_t)origin->tid };
	if (origin->requester == CAPTURE_BY_INTERRUPT)
		STR_FORMAT(out->name, "an interrupt on CPU %u", origin->cpu);
	else if (*name)
		STR_FORMAT(out->name, "%.*s", RECORD_NAME_SIZE - 1, name);
	else if (origin->tid)
		STR_FORMAT(out->name, "thread %u", origin->tid);
	else
		STR_FORMAT(out->name, "host thread %u", origin->host_tid);
}

static void decode_function(struct capture_decoder *decoder, const void *record,
			    struct trace_event *event)
{
	const struct capture_function *function = record;
	bool is_work = function->event.head.type == CAPTURE_WORK;

	event->function = function->address;
	event->scope = is_work ? FUNCTION_OF_ANY : FUNCTION_OF_INTERRUPT;
	if (function->origin.requester == CAPTURE_BY_UNKNOWN)
		return;
	event->request = is_work ? REQUEST_WORK_QUEUED : REQUEST_TIMER_ARMED;
	event->stack = capture_decoder_stack(decoder, function->origin.stack);
	name_origin(&function->origin, &event->cause);
}

static const struct record_row {
	enum trace_event_type type;
	size_t size;
	void (*decode)(struct capture_decoder *decoder, const void *record,
		       struct trace_event *event);
} rows[] = {
	[CAPTURE_SAMPLE] = { TRACE_SAMPLE, sizeof(struct record_event), decode_sample },
	[CAPTURE_SLEEP_SAMPLE] = { TRACE_SAMPLE, sizeof(struct record_event), decode_sample },
	[CAPTURE_SOFTIRQ_RAISE] = { TRACE_SOFTIRQ_RAISE, sizeof(struct capture_raise),
				    decode_raise },
	[CAPTURE_TICK_STOP] = { TRACE_TICK_STOP, sizeof(struct record_head), decode_tick_stop },
	[CAPTURE_STEAL] = { TRACE_STEAL, sizeof(struct capture_steal), decode_steal },
	[CAPTURE_TIMER] = { TRACE_FUNCTION, sizeof(struct capture_function), decode_function },
	[CAPTURE_WORK] = { TRACE_FUNCTION, sizeof(struct capture_function), decode_function },
};

bool capture_decode(struct capture_decoder *decoder, const struct record_head *record, size_t size,
		    struct trace_event *event)
{
	const struct record_row *row = record->type < ARRAY_SIZE(rows) ? &rows[record->type] : NULL;

	if (!row || !row->decode || size < row->size)
		return false;
	event->type = row->type;
	row->decode(decoder, record, event);
	return true;
}
