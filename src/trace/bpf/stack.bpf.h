/*
 * Takes the running code's stack, if it can be afforded. A stack costs its CPU 4 to 25 us, so it
 * must pass two limits:
 *
 * - A quota picks a few each second among the like requests of one thread. It picks at random, so
 *   the stacks that are taken stand for the rest.
 * - Each CPU has budgets. A stack that exceeds one is counted as skipped.
 *
 * Programs may race on the counters. That costs a stack too many or too few, and no lock.
 *
 * The verifier checks a static function anew on each path that reaches it, and that is most of the
 * time that a run takes to start. So the functions with many branches are global.
 */
#pragma once

#include "trace/bpf/capture_records.h"
#include "trace/bpf/task.bpf.h"

#define SECOND_NS 1000000000ULL

#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define LOWEST_REAL_TIME_PRIO 99

/* Stacks a second. docs/stacks.md has these figures too. */
enum {
	QUOTA_AT_TICK = 100,
	QUOTA_AT_TICK_IF_REAL_TIME = 50,
	QUOTA_AT_SLEEP = 4,
	QUOTA_OF_ORIGIN = 10,
	QUOTA_OF_COSTLY_ORIGIN = 4, /* it runs on a target, or is watched or real-time */
	BUDGET_OF_SAMPLES = 300,
	BUDGET_OF_ORIGINS = 100,
	BUDGET_OF_SENSITIVE = 1,
};

/* The stacks that may be taken at once. Half of that is kept for stalls and rare requests. */
#define STACK_BURST 100
#define STACK_SENSITIVE_BURST 2
#define STACK_RARE_PER_SECOND 2

#define STACK_QUOTAS 1024
/* How much of its user stack a watched or real-time thread copies as an origin. */
#define STACK_FEW_BYTES 2048
#define SMALLEST_PAGE_SIZE 4096

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct___stack {
	int unused;
};

struct task_struct___stack {
	struct mm_struct___stack *mm;
};

struct pt_regs___stack {
	unsigned long sp;
};

#pragma clang attribute pop

enum stack_reason {
	STACK_OF_WAKER,
	STACK_OF_SENDER,
	STACK_OF_RAISER,
	STACK_OF_ARMER,
	STACK_OF_QUEUER,
	STACK_OF_INTERRUPT, /* any of those, done by a handler */
	STACK_ORIGINS,
	STACK_AT_TICK = STACK_ORIGINS,
	STACK_AT_SLEEP,
	STACK_OF_STALL,
};

/* The answer to a request for a stack is one of these, or else how much user stack to copy. */
enum {
	STACK_REFUSED = -1,
	STACK_KERNEL_ONLY
};

enum stack_pick {
	STACK_NOT_PICKED,
	STACK_PICKED,
	STACK_PICKED_RARE
};

struct stack_cpu {
	__u32 count; /* of the stacks taken. With the CPU's number, it makes a serial. */
	/* The budgets. Each is the time until which it has been spent. */
	__u64 samples_ns, origins_ns;
	__u64 sensitive_ns[STACK_ORIGINS]; /* for the origins that a watched or real-time thread
					      pays */
};

struct stack_quota {
	__u32 second;
	__u32 requests, earlier_requests; /* in that second, and in the one before it */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_cpu);
} stack_cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct capture_shared);
} capture_shared SEC(".maps");

/* The reader sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
} capture_stacks SEC(".maps");

/* Requests whose hashes collide share a quota. */
struct stack_quota stack_quotas[STACK_QUOTAS];

static __always_inline void *only_element(void *map)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(map, &key);
}

/* Fibonacci hashing. The upper bits of the result are the best. */
static __always_inline __u64 hash_add(__u64 hash, __u64 value)
{
	return (hash ^ hash >> 32 ^ value) * 0x9e3779b97f4a7c15ULL;
}

/* Whether an interrupt's handler runs, and not the thread below it. */
__noinline int handler_runs(void)
{
	return in_interrupt(bpf_get_current_task_btf());
}

/* Whether passive mode watches the thread. */
__noinline int is_workload(__u32 host_tid)
{
	const struct capture_shared *shared = only_element(&capture_shared);

	return shared && thread_set_has(&shared->workload, host_tid);
}

static __always_inline bool is_measurer(const struct ring_writer *writer,
					const struct task_struct *task)
{
	return writer->cpu->measurer_tid && writer->cpu->measurer_tid == task_tid(task);
}

static __always_inline bool is_real_time(const struct task_struct *task)
{
	return task->prio <= LOWEST_REAL_TIME_PRIO;
}

/* Picks about `per_second` of each second's requests with that key. Returns an enum stack_pick. */
__noinline int stack_quota_picks(__u64 key, __u64 now_ns, __u32 per_second)
{
	struct stack_quota *quota = &stack_quotas[(key >> 32) % STACK_QUOTAS];
	__u32 second = now_ns / SECOND_NS;

	if (quota->second != second) {
		quota->earlier_requests = quota->second + 1 == second ? quota->requests : 0;
		quota->requests = 0;
		quota->second = second;
	}

	__u32 expected = ++quota->requests;
	if (expected < quota->earlier_requests)
		expected = quota->earlier_requests;
	if (expected <= STACK_RARE_PER_SECOND)
		return STACK_PICKED_RARE;
	return bpf_get_prandom_u32() % expected < per_second ? STACK_PICKED : STACK_NOT_PICKED;
}

/* A token bucket, which fills at `per_second` and holds `burst`. */
static __always_inline bool stack_budget_spend(__u64 *spent_ns, __u64 now_ns, __u32 per_second,
					       __u32 burst)
{
	__u64 price_ns = SECOND_NS / per_second;
	__u64 until_ns = (*spent_ns > now_ns ? *spent_ns : now_ns) + price_ns;

	if (until_ns > now_ns + burst * price_ns)
		return false;
	*spent_ns = until_ns;
	return true;
}

static __always_inline void stack_count_skipped(void)
{
	struct capture_shared *shared = only_element(&capture_shared);

	if (shared)
		__sync_fetch_and_add(&shared->skipped, 1);
}

static __always_inline bool has_user_stack(const struct task_struct *task)
{
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) &&
	       ((const struct task_struct___stack *)task)->mm;
}

/* If the reader falls behind, the last quarter of the ring is kept for the stacks of stalls. */
static __always_inline bool stack_ring_is_crowded(void)
{
	return bpf_ringbuf_query(&capture_stacks, BPF_RB_AVAIL_DATA) >
	       bpf_ringbuf_query(&capture_stacks, BPF_RB_RING_SIZE) / 4 * 3;
}

/* Asks for the stack of a thread or softirq that has taken a target, or has a part in a stall. */
__noinline int stack_admit_culprit(__u64 now_ns, int is_softirq, int is_of_stall)
{
	struct stack_cpu *cpu = only_element(&stack_cpus);

	if (!cpu || (!is_of_stall && stack_ring_is_crowded()) ||
	    !stack_budget_spend(&cpu->samples_ns, now_ns, BUDGET_OF_SAMPLES,
				is_of_stall ? STACK_BURST : STACK_BURST / 2)) {
		stack_count_skipped();
		return STACK_REFUSED;
	}
	if (is_softirq || !has_user_stack(bpf_get_current_task_btf()))
		return STACK_KERNEL_ONLY;
	return CAPTURE_USER_BYTES;
}

/* Spends the budgets for an origin. A sensitive thread's own limit does not count as skipping. */
__noinline int stack_afford_origin(__u64 now_ns, __u64 reason, int is_sensitive, int pick)
{
	struct stack_cpu *cpu = only_element(&stack_cpus);

	if (!cpu || reason >= STACK_ORIGINS || pick == STACK_NOT_PICKED)
		return false;
	if (is_sensitive && !stack_budget_spend(&cpu->sensitive_ns[reason], now_ns,
						BUDGET_OF_SENSITIVE, STACK_SENSITIVE_BURST))
		return false;
	if (!stack_ring_is_crowded() &&
	    stack_budget_spend(&cpu->origins_ns, now_ns, BUDGET_OF_ORIGINS,
			       pick == STACK_PICKED_RARE ? STACK_BURST : STACK_BURST / 2))
		return true;
	stack_count_skipped();
	return false;
}

/*
 * Asks for the stack of whoever gives a target work. `subject` tells a thread's requests apart.
 * `is_awaited` says that a real-time thread waits for the request, and so pays for the stack too.
 */
__noinline int stack_admit_origin(__u64 now_ns, __u32 reason, __u64 subject, int is_awaited)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct ring_writer writer;

	if (!ring_find(&writer, NULL, RECORD_CPU_OTHER))
		return STACK_REFUSED;

	/*
	 * On a target, what a stack costs is itself noise. It would multiply the length of a short
	 * interrupt, so a handler there pays only if it wakes a thread that is known to run long.
	 */
	bool is_on_target = writer.cpu->role == RECORD_CPU_TARGET;
	int is_handler = handler_runs();
	if (is_handler ? is_on_target && reason != STACK_OF_WAKER : is_measurer(&writer, task))
		return STACK_REFUSED;

	int is_sensitive = is_workload(task->pid) | is_real_time(task) | is_awaited;
	__u32 requester = is_handler ? ~writer.cpu_number : task->pid;
	int pick = stack_quota_picks(hash_add(hash_add(reason, subject), requester), now_ns,
				     is_sensitive || is_on_target ? QUOTA_OF_COSTLY_ORIGIN
								  : QUOTA_OF_ORIGIN);
	if (!stack_afford_origin(now_ns, is_handler ? STACK_OF_INTERRUPT : reason, is_sensitive,
				 pick))
		return STACK_REFUSED;
	if (is_handler || !has_user_stack(task))
		return STACK_KERNEL_ONLY;
	return is_sensitive ? STACK_FEW_BYTES : CAPTURE_USER_BYTES;
}

/* How much of a user stack can be read, up to two pages' worth. A missing page is not fetched. */
__noinline int stack_readable_size(__u64 start)
{
	__u64 second_page = (start | (SMALLEST_PAGE_SIZE - 1)) + 1;
	char byte;

	if (bpf_probe_read_user(&byte, 1, (const void *)second_page))
		return second_page - start;
	if (bpf_probe_read_user(&byte, 1, (const void *)second_page + SMALLEST_PAGE_SIZE))
		return second_page + SMALLEST_PAGE_SIZE - start;
	return 2 * SMALLEST_PAGE_SIZE;
}

/* Both architectures call the stack pointer `sp`. */
static __always_inline void copy_user_part(struct capture_stack *stack, struct task_struct *task,
					   __u64 limit)
{
	const struct pt_regs___stack *registers = (void *)bpf_task_pt_regs(task);
	__u64 registers_size = bpf_core_type_size(struct pt_regs___stack);
	__u64 start = registers->sp, size = (__u32)stack_readable_size(start);

	if (registers_size > sizeof(stack->registers))
		registers_size = sizeof(stack->registers);
	if (size > limit)
		size = limit;
	barrier_var(size);
	if (size <= sizeof(stack->user) &&
	    !bpf_probe_read_user(stack->user, size, (const void *)start) &&
	    !bpf_probe_read_kernel(stack->registers, registers_size, registers))
		stack->user_size = size;
}

/* Returns a record of the thread without any frames, or NULL. */
static __always_inline struct capture_stack *stack_reserve(const struct task_struct *task)
{
	struct stack_cpu *cpu = only_element(&stack_cpus);

	if (!cpu)
		return NULL;

	struct capture_stack *stack = bpf_ringbuf_reserve(&capture_stacks, sizeof(*stack), 0);
	if (!stack) {
		stack_count_skipped();
		return NULL;
	}
	stack->time_ns = bpf_ktime_get_ns();
	stack->serial = ++cpu->count * RECORD_CPU_LIMIT + bpf_get_smp_processor_id();
	stack->host_tid = task->pid;
	stack->host_pid = task->tgid;
	stack->pid = task_pid(task);
	stack->tid = task_tid(task);
	stack->is_of_interrupted = false;
	stack->kernel_size = 0;
	stack->user_size = 0;
	return stack;
}

static __always_inline __u32 stack_submit(struct capture_stack *stack)
{
	__u32 serial = stack->serial;

	bpf_ringbuf_submit(stack, BPF_RB_NO_WAKEUP);
	return serial;
}

/* Takes a stack that has been admitted. Returns its serial, or 0. */
static __always_inline __u32 stack_take(void *context, int admission, bool is_of_interrupted)
{
	if (admission == STACK_REFUSED)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	struct capture_stack *stack = stack_reserve(task);
	if (!stack)
		return 0;
	stack->is_of_interrupted = is_of_interrupted;
	stack->kernel_size = bpf_get_stack(context, stack->kernel, sizeof(stack->kernel), 0);
	if (settings.copies_user_stacks && admission != STACK_KERNEL_ONLY)
		copy_user_part(stack, task, admission);
	return stack_submit(stack);
}

/* The same for the user part of a sleeping thread that has the running thread's memory. */
static __always_inline __u32 stack_take_of_sibling(struct task_struct *sleeper)
{
	struct capture_stack *stack = stack_reserve(sleeper);

	if (!stack)
		return 0;
	copy_user_part(stack, sleeper, CAPTURE_USER_BYTES);
	return stack_submit(stack);
}

static __always_inline __u32 stack_of_origin(const struct ring_writer *writer,
					     enum stack_reason reason, __u64 subject)
{
	if (!settings.stacks_above_ns)
		return 0;
	return stack_take(writer->context,
			  stack_admit_origin(writer->now_ns, reason, subject, false), false);
}
