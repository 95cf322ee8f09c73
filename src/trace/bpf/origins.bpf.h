/*
 * The programs that find who asked a target for work: who armed a timer, queued work or raised a
 * softirq, and what keeps the tick running.
 *
 * A request is noted in a table, and looked up when a target runs its function. Nothing reaches the
 * reader for the many timers that never fire. An entry's seal is a hash of its object, function,
 * expiry time and origin. So an entry that is stale, displaced or half written is merely not found.
 */
#pragma once

#include "trace/bpf/capture.bpf.h"

#define REQUESTS 4096
#define RUN_FUNCTIONS 256
#define NO_WORKER (~0U)

#define TIMER_CPU_MASK 0x0003ffff
/* Only the tick and the scheduler's timers are started so, by whichever thread happens to run. */
#define HRTIMER_MODE_ABS_PINNED_HARD 0x0a

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer_cpu_base {
	unsigned int cpu;
};

struct hrtimer_clock_base {
	struct hrtimer_cpu_base *cpu_base;
	struct hrtimer *running;
	__s64 offset; /* of its clock from CLOCK_MONOTONIC */
};

struct timerqueue_node {
	__s64 expires;
};

struct hrtimer {
	struct timerqueue_node node;
	__s64 _softexpires;
	void *function;
	struct hrtimer_clock_base *base;
	__u8 is_soft;
};

struct timer_list {
	unsigned long expires;
	void *function;
	__u32 flags;
};

struct work_struct {
	void *func;
};

struct delayed_work {
	struct timer_list timer;
};

struct worker_pool {
	int cpu; /* negative if its workers may run anywhere */
};

struct pool_workqueue {
	struct worker_pool *pool;
};

#pragma clang attribute pop

/* A timer or a work item, as it was asked for. */
struct request {
	__u64 object, function;
	__u64 expiry; /* 0 for work, whose entry is removed when it runs */
};

struct request_entry {
	struct capture_origin origin;
	__u64 seal;
} requests[REQUESTS];

/* Some of the functions that targets have run. */
__u64 run_functions[RUN_FUNCTIONS];

/* A callback that is running. Whatever it does to its own object is credited to its origin. */
struct callback {
	__u64 object; /* 0 if there is none */
	struct capture_origin origin;
};

struct origins_cpu {
	struct callback hard_hrtimer, soft_hrtimer, timer, work;
	__u32 worker;		 /* the host tid of the thread that runs `work` */
	__u32 tick_dependencies; /* as last reported */
	__u64 tick_reported_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct origins_cpu);
} origins_cpus SEC(".maps");

static __always_inline struct request_entry *request_entry(const struct request *request)
{
	return &requests[(hash_add(0, request->object) >> 32) % REQUESTS];
}

static __always_inline __u64 request_seal(const struct request *request,
					  const struct capture_origin *origin)
{
	const __u64 *words = (const __u64 *)origin;
	__u64 seal = hash_add(hash_add(hash_add(0, request->object), request->function),
			      request->expiry);

	for (unsigned i = 0; i < sizeof(*origin) / sizeof(*words); i++)
		seal = hash_add(seal, words[i]);
	return seal;
}

static __always_inline __u64 *run_function_entry(__u64 function)
{
	return &run_functions[(hash_add(0, function) >> 32) % RUN_FUNCTIONS];
}

static __always_inline void request_note(const struct request *request,
					 const struct capture_origin *origin)
{
	struct request_entry *entry = request_entry(request);

	entry->origin = *origin;
	entry->seal = request_seal(request, origin);
}

/* Notes the running code as the origin. An idle thread only acts for the kernel, and is left out.
 */
__noinline int request_note_running(__u64 object, __u64 function, __u64 expiry, __u32 stack)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct capture_origin origin = { .stack = stack, .cpu = bpf_get_smp_processor_id() };

	if (handler_runs()) {
		origin.requester = CAPTURE_BY_INTERRUPT;
	} else if (task->pid) {
		origin.requester = CAPTURE_BY_THREAD;
		origin.host_tid = task->pid;
		origin.pid = task_pid(task);
		origin.tid = task_tid(task);
		task_copy_name(task, origin.name);
	}
	request_note(&(struct request){ object, function, expiry }, &origin);
	return 0;
}

/*
 * Most timeouts are cancelled, and most work stays elsewhere. So a watched thread, and a request
 * for another CPU, get a stack only for a function that a target has already run.
 */
__noinline int request_admit_stack(__u64 function, __u32 reason, int is_for_target)
{
	if (*run_function_entry(function) != function &&
	    (!is_for_target || is_workload(bpf_get_current_task_btf()->pid)))
		return STACK_REFUSED;
	return stack_admit_origin(bpf_ktime_get_ns(), reason, function, false);
}

static __always_inline void request_note_new(void *context, const struct request *request,
					     enum stack_reason reason, bool is_for_target)
{
	__u32 stack = 0;

	if (settings.stacks_above_ns)
		stack = stack_take(context,
				   request_admit_stack(request->function, reason, is_for_target),
				   false);
	request_note_running(request->object, request->function, request->expiry, stack);
}

static __always_inline __u64 hrtimer_deadline_ns(const struct hrtimer *timer)
{
	return timer->_softexpires - timer->base->offset;
}

/* Finds the origin of a callback that starts, and records both if this CPU is a target. */
static __always_inline void callback_begin(void *context, struct callback *callback,
					   const struct request *request, enum capture_type type,
					   const struct hrtimer *timer)
{
	struct request_entry *entry = request_entry(request);
	struct ring_writer writer;

	callback->object = request->object;
	callback->origin = entry->origin;
	if (entry->seal == request_seal(request, &callback->origin))
		entry->seal = 0;
	else
		callback->origin.requester = CAPTURE_BY_UNKNOWN;
	if (!ring_find(&writer, context, RECORD_CPU_TARGET))
		return;
	ring_begin(&writer);
	writer.cpu->is_undisturbed = false;
	*run_function_entry(request->function) = request->function;

	struct capture_function *record = task_reserve_event(&writer, sizeof(*record), type, 0);
	if (!record)
		return;
	record->address = request->function;
	record->origin = callback->origin;
	record->deadline_ns = timer ? hrtimer_deadline_ns(timer) : 0;
	record->slack_ns = timer ? timer->node.expires - timer->_softexpires : 0;
	ring_submit(&writer, record);
}

/* High-resolution timers. They fire on the CPU of their base. */

static __always_inline struct request hrtimer_request(const __u64 *arguments)
{
	const struct hrtimer *timer = POINTER_ARGUMENT(arguments, 0);

	return (struct request){ (__u64)untyped_argument(arguments, 0),
				 (__u64)BPF_CORE_READ(timer, function), timer->_softexpires };
}

static __always_inline struct callback *hrtimer_callback(struct origins_cpu *cpu,
							 const struct hrtimer *timer)
{
	return timer->is_soft ? &cpu->soft_hrtimer : &cpu->hard_hrtimer;
}

PROGRAM(hrtimer_start)
{
	const struct hrtimer *timer = POINTER_ARGUMENT(arguments, 0);
	__u32 timer_cpu = timer->base->cpu_base->cpu;
	bool is_of_kernel = (__u32)arguments[1] == HRTIMER_MODE_ABS_PINNED_HARD;

	if (settings.measurers_sleep)
		capture_note_deadline(hrtimer_deadline_ns(timer), is_of_kernel);
	if (!is_target(timer_cpu) || is_of_kernel)
		return 0;

	struct origins_cpu *cpu = only_element(&origins_cpus);
	if (!cpu)
		return 0;

	struct request request = hrtimer_request(arguments);
	const struct callback *callback = hrtimer_callback(cpu, timer);
	bool rearms_itself = timer->base->running == timer &&
			     timer_cpu == bpf_get_smp_processor_id() && handler_runs();
	if (!rearms_itself)
		request_note_new(arguments, &request, STACK_OF_ARMER, true);
	else if (callback->object == request.object)
		request_note(&request, &callback->origin);
	return 0;
}

PROGRAM(hrtimer_expire_entry)
{
	struct origins_cpu *cpu =
		is_target(bpf_get_smp_processor_id()) ? only_element(&origins_cpus) : NULL;

	if (!cpu)
		return 0;

	struct request request = hrtimer_request(arguments);
	callback_begin(arguments, hrtimer_callback(cpu, POINTER_ARGUMENT(arguments, 0)), &request,
		       CAPTURE_TIMER, POINTER_ARGUMENT(arguments, 0));
	return 0;
}

/*
 * The timer wheel. A timer that is not pinned may fire on any CPU, and the timer of delayed work
 * may queue that work for any CPU. So these are followed everywhere.
 */

static __always_inline struct request timer_request(const __u64 *arguments)
{
	const struct timer_list *timer = POINTER_ARGUMENT(arguments, 0);

	return (struct request){ (__u64)untyped_argument(arguments, 0),
				 (__u64)BPF_CORE_READ(timer, function), timer->expires };
}

/* Where the work's timer is, if it is delayed work. */
static __always_inline __u64 timer_of_work(__u64 work)
{
	return work + bpf_core_field_offset(struct delayed_work, timer);
}

PROGRAM(timer_start)
{
	const struct timer_list *timer = POINTER_ARGUMENT(arguments, 0);
	const struct task_struct *task = bpf_get_current_task_btf();
	struct origins_cpu *cpu = only_element(&origins_cpus);

	if (!cpu)
		return 0;

	struct request request = timer_request(arguments);
	if (cpu->timer.object == request.object && handler_runs())
		request_note(&request, &cpu->timer.origin);
	else if (timer_of_work(cpu->work.object) == request.object && cpu->worker == task->pid &&
		 !handler_runs())
		request_note(&request, &cpu->work.origin);
	else
		request_note_new(arguments, &request, STACK_OF_ARMER,
				 is_target(timer->flags & TIMER_CPU_MASK));
	return 0;
}

PROGRAM(timer_expire_entry)
{
	struct origins_cpu *cpu = only_element(&origins_cpus);
	struct request request = timer_request(arguments);

	if (cpu)
		callback_begin(arguments, &cpu->timer, &request, CAPTURE_TIMER, NULL);
	return 0;
}

PROGRAM(timer_expire_exit)
{
	struct origins_cpu *cpu = only_element(&origins_cpus);

	if (cpu)
		cpu->timer.object = 0;
	return 0;
}

/* Workqueues */

PROGRAM(workqueue_queue_work)
{
	const struct pool_workqueue *queue = POINTER_ARGUMENT(arguments, 1);
	const struct work_struct *work = POINTER_ARGUMENT(arguments, 2);
	const struct task_struct *task = bpf_get_current_task_btf();
	struct origins_cpu *cpu = only_element(&origins_cpus);
	int pool_cpu = queue->pool->cpu;

	if (!cpu || (pool_cpu >= 0 && !is_target(pool_cpu)))
		return 0;

	struct request request = { (__u64)untyped_argument(arguments, 2),
				   (__u64)BPF_CORE_READ(work, func) };
	/* Work has no expiry time that would tell an earlier request, since cancelled, from this.
	 */
	request_entry(&request)->seal = 0;
	if (timer_of_work(request.object) == cpu->timer.object && handler_runs())
		request_note(&request, &cpu->timer.origin);
	else if (request.object == cpu->work.object && cpu->worker == task->pid && !handler_runs())
		request_note(&request, &cpu->work.origin);
	else
		request_note_new(arguments, &request, STACK_OF_QUEUER, pool_cpu >= 0);
	return 0;
}

PROGRAM(workqueue_execute_start)
{
	const struct work_struct *work = POINTER_ARGUMENT(arguments, 0);
	struct origins_cpu *cpu = only_element(&origins_cpus);

	if (!cpu)
		return 0;

	struct request request = { (__u64)untyped_argument(arguments, 0),
				   (__u64)BPF_CORE_READ(work, func) };
	/* From Linux 6.9, a softirq can run work too, on top of any thread. */
	cpu->worker = handler_runs() ? NO_WORKER : bpf_get_current_task_btf()->pid;
	callback_begin(arguments, &cpu->work, &request, CAPTURE_WORK, NULL);
	return 0;
}

/* Softirqs and the tick. Each concerns the CPU on which it is traced. */

PROGRAM(softirq_raise)
{
	__u32 softirq = arguments[0];
	struct ring_writer writer;

	if (!ring_find(&writer, arguments, RECORD_CPU_TARGET))
		return 0;
	ring_begin(&writer);

	bool is_handler = handler_runs();
	__u32 stack = 0;
	if (!is_handler && writer.task->pid)
		stack = stack_of_origin(&writer, STACK_OF_RAISER, softirq);

	struct capture_raise *record =
		task_reserve_event(&writer, sizeof(*record), CAPTURE_SOFTIRQ_RAISE, softirq);
	if (!record)
		return 0;
	record->event.head.in_interrupt = is_handler;
	record->stack = stack;
	ring_submit(&writer, record);
	return 0;
}

/* An unchanged answer is repeated now and then, for a reader that has lost events. */
PROGRAM(tick_stop)
{
	struct origins_cpu *cpu = only_element(&origins_cpus);
	__u32 dependencies = arguments[1];
	struct ring_writer writer;

	if (!cpu || !ring_find(&writer, arguments, RECORD_CPU_TARGET))
		return 0;
	ring_begin(&writer);
	if (dependencies == cpu->tick_dependencies &&
	    writer.now_ns - cpu->tick_reported_ns < SECOND_NS / 10)
		return 0;
	cpu->tick_dependencies = dependencies;
	cpu->tick_reported_ns = writer.now_ns;

	struct record_head *record =
		ring_reserve(&writer, sizeof(*record), CAPTURE_TICK_STOP, dependencies);
	if (record)
		ring_submit(&writer, record);
	return 0;
}
