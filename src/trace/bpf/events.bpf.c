/*
 * The BPF programs. There is one for each tracepoint, and trace/tracepoints.c says which of them a
 * request calls for. A program returns at once on a CPU that does not concern it.
 */

#include "trace/bpf/stalls.bpf.h"

/* The kernel offers its tracing helpers only to programs whose licence includes the GPL. */
char program_licence[] SEC("license") = "Dual MIT/GPL";

#define TLB_REMOTE_SHOOTDOWN 1
#define TLB_REMOTE_SEND_IPI 4

/* The reader runs this once, in its own thread. */
SEC("raw_tp")
int learn_namespace(void *context)
{
	const struct task_struct *reader = bpf_get_current_task_btf();
	const struct pid *pid = reader->thread_pid;

	reader_level = pid->level;

	const struct upid *number = number_at_reader_level(pid);
	reader_namespace = BPF_CORE_READ(number, ns);
	return 0;
}

/* The reader runs this on a target, for the sake of the IPI that takes it there. */
SEC("raw_tp")
int do_nothing(void *context)
{
	return 0;
}

/* Begins a run on any CPU, for something that is aimed at a target. */
static __always_inline bool begin_anywhere(struct ring_writer *writer, void *context)
{
	if (!ring_find(writer, context, RECORD_CPU_OTHER))
		return false;
	ring_begin(writer);
	return true;
}

static __always_inline int write_head(const struct ring_writer *writer, __u8 type, __u32 value)
{
	struct record_head *record = ring_reserve(writer, sizeof(*record), type, value);

	if (record)
		ring_submit(writer, record);
	return 0;
}

static __always_inline int write_event(const struct ring_writer *writer, __u8 type, __u32 value)
{
	struct record_event *record = task_reserve_event(writer, sizeof(*record), type, value);

	if (record)
		ring_submit(writer, record);
	return 0;
}

static __always_inline int write_named(const struct ring_writer *writer, __u8 type, __u32 value,
				       const char *name)
{
	struct record_named *record = task_reserve_event(writer, sizeof(*record), type, value);

	if (!record)
		return 0;
	bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
	ring_submit(writer, record);
	return 0;
}

static __always_inline int write_function(const struct ring_writer *writer, __u8 type, __u32 value,
					  const void *function)
{
	struct record_function *record = task_reserve_event(writer, sizeof(*record), type, value);

	if (!record)
		return 0;
	record->address = (__u64)function;
	ring_submit(writer, record);
	return 0;
}

/* The scheduler */

static __always_inline __u32 state_at_switch(const __u64 *arguments, const struct task_struct *task)
{
	bool is_preempted = arguments[0];

	if (is_preempted)
		return 0;
	if (!bpf_core_field_exists(task->__state))
		return ((const struct task_struct___old *)task)->state;

	/* A pending signal keeps a thread runnable, and the argument may not show that. */
	__u32 state = task->__state;
	if (state && settings.switch_has_state)
		return ((const volatile __u64 *)arguments)[3];
	return state;
}

PROGRAM(sched_switch)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;

	struct task_struct *next = POINTER_ARGUMENT(arguments, 2);
	__u32 state = state_at_switch(arguments, writer.task);

	writer.cpu->is_undisturbed = true;
	cgroup_remember(writer.cpu, writer.task);
	capture_switch(&writer, state, next);

	struct record_switch *record =
		task_reserve_event(&writer, sizeof(*record), RECORD_SWITCH, state);

	if (!record)
		return 0;
	cgroup_remember_next(writer.cpu, writer.task, next);
	task_describe(&writer, next, &record->next);

	/* The record's cache lines are fetched meanwhile. Submitting it waits for them. */
	struct leaving leaving = stall_leave(&writer, state, next);
	record->place = leaving.place;
	record->address = leaving.address;
	ring_submit(&writer, record);
	stall_after_switch(&writer, state, leaving.place);
	return 0;
}

/*
 * Reading the preempt count is a good part of a wake-up's cost. A thread that wakes its sibling can
 * do without it, if its CPU has not recorded an interrupt since the switch.
 */
static __always_inline bool is_sent_by_interrupt(const struct ring_writer *writer,
						 const struct task_struct *arriving)
{
	if (writer->cpu->is_undisturbed && writer->task->tgid == arriving->tgid &&
	    !bpf_core_field_exists(arriving->softirq_disable_cnt))
		return false;
	return in_interrupt(writer->task);
}

static __always_inline int write_arrival(const struct ring_writer *writer, __u8 type,
					 const struct task_struct *task, __u32 cpu, __u32 stack)
{
	cgroup_remember(writer->cpu, writer->task);

	struct record_arrival *record = task_reserve_event(writer, sizeof(*record), type, cpu);

	if (!record)
		return 0;
	record->event.head.in_interrupt = is_sent_by_interrupt(writer, task);
	record->host_tid = task->pid;
	record->rank = task->prio;
	record->from_cpu = task_cpu(task);
	record->stack = stack;
	task_copy_name(task, record->name);
	ring_submit(writer, record);
	return 0;
}

PROGRAM(sched_waking)
{
	struct task_struct *task = POINTER_ARGUMENT(arguments, 0);
	__u32 cpu = task_cpu(task);
	struct ring_writer writer;

	/* For a thread that a CPU wakes for itself, sched_wakeup has all facts but the stack. */
	bool is_local = cpu == bpf_get_smp_processor_id();
	bool ends_stall = stall_wants_waker(task);
	if (settings.follows_stalls && !is_target(cpu))
		return stall_note_untraced_waking();
	if (!is_target(cpu) || (is_local && !ends_stall && !capture_wants_waker(task)) ||
	    !begin_anywhere(&writer, arguments))
		return 0;

	if (!is_local)
		capture_arrival(&writer, task);

	int admission = ends_stall ? admit_releaser_stack(writer.now_ns, task->pid) : STACK_REFUSED;
	if (admission == STACK_REFUSED)
		admission = capture_admit_waker(&writer, task);
	else
		stall_take_waiter(&writer, task);

	__u32 stack = stack_take(arguments, admission, false);
	return is_local && !stack ? 0 : write_arrival(&writer, RECORD_WAKING, task, cpu, stack);
}

static __always_inline int record_wakeup(__u64 *arguments)
{
	struct task_struct *task = POINTER_ARGUMENT(arguments, 0);
	__u32 cpu = task_cpu(task);
	struct ring_writer writer;

	if (!is_target(cpu) || !begin_anywhere(&writer, arguments))
		return 0;
	return write_arrival(&writer, RECORD_WAKEUP, task, cpu, 0);
}

PROGRAM(sched_wakeup)
{
	return record_wakeup(arguments);
}

PROGRAM(sched_wakeup_new)
{
	return record_wakeup(arguments);
}

PROGRAM(sched_migrate_task)
{
	struct task_struct *task = POINTER_ARGUMENT(arguments, 0);
	__u32 cpu = arguments[1];
	struct ring_writer writer;

	if (!(is_target(cpu) || is_target(task_cpu(task))) || !begin_anywhere(&writer, arguments))
		return 0;
	if (is_target(cpu))
		capture_arrival(&writer, task);
	return write_arrival(&writer, RECORD_MIGRATE, task, cpu, 0);
}

PROGRAM(task_newtask)
{
	struct ring_writer writer;

	if (!begin_anywhere(&writer, arguments))
		return 0;
	return write_arrival(&writer, RECORD_FORK, POINTER_ARGUMENT(arguments, 0), 0, 0);
}

/* Interrupts */

static __always_inline int record_exit(void *context, enum record_handler handler)
{
	struct ring_writer writer;

	return begin_on_target(&writer, context) ? write_head(&writer, RECORD_EXIT, handler) : 0;
}

static __always_inline void begin_tick(struct ring_writer *writer)
{
	if (settings.follows_stalls)
		write_stall_stack(
			writer, writer->task,
			stack_take(writer->context, stall_note_tick(writer->now_ns), true));
	capture_tick_entry(writer);
}

static __always_inline int record_vector(void *context, enum record_vector vector)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, context))
		return 0;
	if (vector < RECORD_FIRST_RARE_VECTOR)
		learn_hardirq_offset(writer.task);
	/* A thread that never leaves its CPU is seen at the ticks, and at the reader's first IPI.
	 */
	if (vector == RECORD_VECTOR_local_timer || vector == RECORD_VECTOR_call_function_single)
		cgroup_remember(writer.cpu, writer.task);
	if (vector == RECORD_VECTOR_local_timer)
		begin_tick(&writer);
	return write_event(&writer, RECORD_VECTOR, vector);
}

#define VECTOR_ENTRY(name)                                             \
	PROGRAM(name##_entry)                                          \
	{                                                              \
		return record_vector(arguments, RECORD_VECTOR_##name); \
	}
#define HANDLER_EXIT(name, handler)                     \
	PROGRAM(name##_exit)                            \
	{                                               \
		return record_exit(arguments, handler); \
	}

RECORD_VECTORS(VECTOR_ENTRY)
HANDLER_EXIT(reschedule, RECORD_HANDLER_IPI)
HANDLER_EXIT(call_function, RECORD_HANDLER_IPI)
HANDLER_EXIT(call_function_single, RECORD_HANDLER_IPI)
HANDLER_EXIT(ipi, RECORD_HANDLER_IPI)

PROGRAM(local_timer_exit)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	write_head(&writer, RECORD_EXIT, RECORD_HANDLER_IRQ);
	capture_tick_exit(&writer);
	return 0;
}

PROGRAM(irq_handler_exit)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	write_head(&writer, RECORD_EXIT, RECORD_HANDLER_IRQ);
	if (capture_is_tick(POINTER_ARGUMENT(arguments, 1)))
		capture_tick_exit(&writer);
	return 0;
}

PROGRAM(irq_handler_entry)
{
	const struct irqaction *action = POINTER_ARGUMENT(arguments, 1);
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	if (capture_is_tick(action)) {
		cgroup_remember(writer.cpu, writer.task);
		begin_tick(&writer);
	}
	return write_named(&writer, RECORD_DEVICE, arguments[0], action->name);
}

PROGRAM(ipi_entry)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	learn_hardirq_offset(writer.task);
	cgroup_remember(writer.cpu, writer.task);
	return write_named(&writer, RECORD_NAMED_IPI, 0, untyped_argument(arguments, 0));
}

PROGRAM(softirq_entry)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	write_event(&writer, RECORD_SOFTIRQ, arguments[0]);
	capture_softirq_since(writer.now_ns);
	return 0;
}

PROGRAM(softirq_exit)
{
	struct ring_writer writer;

	if (!ring_find(&writer, arguments, RECORD_CPU_TARGET))
		return 0;
	/* A tick may come at any point, and no sample may have a later time than the exit. */
	capture_softirq_since(0);
	ring_begin(&writer);
	return write_head(&writer, RECORD_EXIT, RECORD_HANDLER_SOFTIRQ);
}

PROGRAM(nmi_handler)
{
	__u64 length_ns = arguments[1];
	struct ring_writer writer;

	if (!begin_on_target(&writer, arguments))
		return 0;
	return write_function(&writer, RECORD_NMI, length_ns < ~0U ? length_ns : ~0U,
			      untyped_argument(arguments, 0));
}

/* The functions that IPIs run. origins.bpf.h has those of timers and kworkers. */

static __always_inline int record_function(void *context, enum record_function_kind kind,
					   const void *function)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, context))
		return 0;
	return write_function(&writer, RECORD_FUNCTION, kind, function);
}

PROGRAM(csd_function_entry)
{
	return record_function(arguments, RECORD_FUNCTION_CALL, untyped_argument(arguments, 0));
}

/* The senders of IPIs */

struct sent_ipi {
	const void *callback; /* NULL for a reschedule */
	const char *reason;   /* or Arm's words for it */
	__u32 stack;
};

static __always_inline void write_ipi(const struct ring_writer *writer, const struct sent_ipi *ipi,
				      __u32 word, __u64 targets)
{
	cgroup_remember(writer->cpu, writer->task);

	struct record_ipi *record =
		task_reserve_event(writer, sizeof(*record), RECORD_IPI_SENT, word * 64);

	if (!record)
		return;
	record->event.head.in_interrupt = in_interrupt(writer->task);
	record->cpus = targets;
	record->stack = ipi->stack;
	record->is_call = ipi->callback != NULL;
	record->reason[0] = '\0';
	if (ipi->reason)
		bpf_probe_read_kernel_str(record->reason, sizeof(record->reason), ipi->reason);
	ring_submit(writer, record);
}

/* The targets in one word of a CPU mask. No CPU sends to itself through a mask. */
static __always_inline __u64 targets_in_word(const __u64 *mask, __u32 word, __u32 sender)
{
	__u64 bits = 0;

	bpf_probe_read_kernel(&bits, sizeof(bits), mask + word);
	if (sender / 64 == word)
		bits &= ~(1ULL << sender % 64);
	return bits & settings.targets[word];
}

static __always_inline int record_ipi_to_mask(void *context, const __u64 *mask,
					      struct sent_ipi *ipi)
{
	struct ring_writer writer;
	bool has_begun = false;

	if (!ring_find(&writer, context, RECORD_CPU_OTHER))
		return 0;
	for (__u32 word = 0; word < settings.mask_words && word < RECORD_CPU_LIMIT / 64; word++) {
		__u64 targets = targets_in_word(mask, word, writer.cpu_number);

		if (!targets)
			continue;
		if (!has_begun) {
			ring_begin(&writer);
			ipi->stack = capture_sender(&writer, ipi->callback);
		}
		has_begun = true;
		write_ipi(&writer, ipi, word, targets);
	}
	return 0;
}

PROGRAM(ipi_send_cpu)
{
	__u32 cpu = arguments[0];
	struct ring_writer writer;

	if (!is_target(cpu) || !begin_anywhere(&writer, arguments))
		return 0;

	struct sent_ipi ipi = { .callback = untyped_argument(arguments, 2) };
	ipi.stack = capture_sender(&writer, ipi.callback);
	write_ipi(&writer, &ipi, cpu / 64, 1ULL << cpu % 64);
	return 0;
}

PROGRAM(ipi_send_cpumask)
{
	struct sent_ipi ipi = { .callback = untyped_argument(arguments, 2) };

	return record_ipi_to_mask(arguments, untyped_argument(arguments, 0), &ipi);
}

PROGRAM(ipi_raise)
{
	struct sent_ipi ipi = { .reason = untyped_argument(arguments, 1) };

	return record_ipi_to_mask(arguments, untyped_argument(arguments, 0), &ipi);
}

/* Before Linux 6.4, this is the only trace of a shootdown's sender. */
PROGRAM(tlb_flush)
{
	int reason = arguments[0];

	if (reason == TLB_REMOTE_SHOOTDOWN)
		return record_function(arguments, RECORD_FUNCTION_TLB_FLUSH, NULL);
	if (reason != TLB_REMOTE_SEND_IPI || capture_kernel_traces_senders())
		return 0;

	const __u64 *mask = capture_shootdown_mask();
	struct sent_ipi ipi = { .callback = (const void *)TLB_REMOTE_SEND_IPI }; /* any but NULL */
	return mask ? record_ipi_to_mask(arguments, mask, &ipi) : 0;
}

/* Page faults have no tracepoint at their end, so these run from perf's software events. */

/* The kernel gives such a program the user registers, the event's period and the address. */
struct fault_context {
	__u64 registers[USER_REGISTER_WORDS];
	__u64 period, address;
};

SEC("perf_event")
int on_fault(struct fault_context *context)
{
	struct ring_writer writer;

	if (!begin_on_target(&writer, context))
		return 0;
	if (!settings.follows_stalls)
		return write_head(&writer, RECORD_FAULT, RECORD_FAULT_BEGIN);
	stall_begin_fault(&writer, context->address);
	return 0;
}

#define FAULT_END_PROGRAM(name, fault)                           \
	SEC("perf_event") int name(void *context)                \
	{                                                        \
		struct ring_writer writer;                       \
                                                                 \
		if (!begin_on_target(&writer, context))          \
			return 0;                                \
		stall_end_fault(&writer);                        \
		return write_head(&writer, RECORD_FAULT, fault); \
	}

FAULT_END_PROGRAM(on_minor_fault, RECORD_FAULT_MINOR_END)
FAULT_END_PROGRAM(on_major_fault, RECORD_FAULT_MAJOR_END)
