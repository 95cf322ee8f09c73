/*
 * The hooks by which the programs of events.bpf.c take stacks and read steal time. A context switch
 * or a wake-up that calls for no stack pays a few loads and stores.
 *
 * A *culprit* is a thread that has held a target for longer than the threshold.
 */
#pragma once

#include "trace/bpf/stack.bpf.h"

#define CULPRITS 1024
/* Timer interrupts can come far more often than ticks. */
#define SAMPLES_APART_NS 500000
/* An IPI that comes this soon after a wake-up is taken to be a part of it. */
#define WAKEUP_TO_IPI_NS 100000
#define TASK_NOLOAD 0x400 /* set while a kernel thread waits for work */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___capture {
	unsigned int nr_running;
	__u64 clock;
	__u64 prev_steal_time;	  /* with CONFIG_PARAVIRT; each tick updates it */
	__u64 prev_steal_time_rq; /* with CONFIG_PARAVIRT_TIME_ACCOUNTING; it follows `clock` */
};

struct pt_regs___arm64 {
	__u64 pstate;
};

struct trace_event_raw_ipi_send_cpu {
	unsigned int cpu;
};

struct mm_struct___cpus {
	unsigned long cpu_bitmap[0];
};

#pragma clang attribute pop

struct capture_cpu {
	__u64 thread_since_ns;	/* 0 if not known */
	__u64 softirq_since_ns; /* 0 between the softirqs' handlers */
	__u64 sampled_ns;	/* the latest tick that was considered for a sample */
	__u64 taken_ns;		/* the latest that was admitted */
	__u32 has_sample;	/* a tick has sampled the running thread in this run */
	__u64 urgent_until_ns;	/* see capture_arrival */
	__u64 deadline_ns;	/* of a sleeping measurer; 0 while it runs */
	__u64 latest_ns;	/* the most that it has been late when a stack was due */

	__u64 steal_ns, jiffies; /* at the last reading */
	__u64 clock_at_entry_ns; /* the run queue's, as the timer interrupt began */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct capture_cpu);
} capture_cpus SEC(".maps");

/* A new culprit replaces one with the same index. */
struct culprit {
	__u32 host_tid;
	__u32 was_long; /* its latest run passed the threshold */
	__u64 longest_ns;
} culprits[CULPRITS];

/* NULL if the thread is no culprit. */
static __always_inline struct culprit *culprit_find(const struct task_struct *task)
{
	__u32 host_tid = task->pid;
	struct culprit *culprit = &culprits[host_tid % CULPRITS];

	return host_tid && culprit->host_tid == host_tid ? culprit : NULL;
}

/* Returns whether the run is clearly the thread's longest so far. */
static __always_inline bool culprit_add_run(const struct task_struct *task, __u64 run_ns)
{
	__u32 host_tid = task->pid;
	struct culprit *culprit = &culprits[host_tid % CULPRITS];
	bool is_longest = culprit->host_tid != host_tid ||
			  run_ns > culprit->longest_ns + culprit->longest_ns / 8;

	culprit->host_tid = host_tid;
	culprit->was_long = true;
	if (is_longest)
		culprit->longest_ns = run_ns;
	return is_longest;
}

/* Whether a softirq is being served, perhaps below a hard interrupt. */
static __always_inline bool in_softirq(const struct task_struct *running)
{
	if (bpf_core_field_exists(running->softirq_disable_cnt))
		return running->softirq_disable_cnt & PREEMPT_SERVING_SOFTIRQ;
	return preempt_count(running) & PREEMPT_SERVING_SOFTIRQ;
}

/* NULL on a kernel without group scheduling. */
static __always_inline const struct rq___capture *run_queue(const struct task_struct *running)
{
	if (!bpf_core_field_exists(running->se.cfs_rq))
		return NULL;
	return (const void *)running->se.cfs_rq->rq;
}

/*
 * Call it as a timer is started. A measurer's first timer is the one that it sleeps on. The
 * kernel's tracer has the same kind as the scheduler, which starts none for a real-time thread.
 */
__noinline int capture_note_deadline(__u64 deadline_ns, int is_of_kernel)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct capture_cpu *cpu = only_element(&capture_cpus);
	struct ring_writer writer;

	if (cpu && !cpu->deadline_ns && ring_find(&writer, NULL, RECORD_CPU_TARGET) &&
	    is_measurer(&writer, task) && (!is_of_kernel || is_real_time(task)) && !handler_runs())
		cpu->deadline_ns = deadline_ns;
	return 0;
}

/* Whether a sleeping measurer's wake-up has passed the threshold. */
static __always_inline bool is_wakeup_late(const struct capture_cpu *cpu, __u64 now_ns)
{
	return cpu->deadline_ns && now_ns >= cpu->deadline_ns + settings.stacks_above_ns;
}

/* The worst wake-ups are those that a report shows, so no quota may cost them their stacks. */
static __always_inline bool is_among_latest(struct capture_cpu *cpu, __u64 now_ns)
{
	__u64 late_ns = now_ns - cpu->deadline_ns;

	if (late_ns > cpu->latest_ns)
		cpu->latest_ns = late_ns;
	return late_ns >= cpu->latest_ns - cpu->latest_ns / 8;
}

/*
 * Whether what runs on this target may be keeping a measuring or watched thread from it. In passive
 * mode, that needs a runnable thread besides the running one. `is_queued` is false if the running
 * thread has left the run queue.
 */
__noinline int may_cause_gap(int is_softirq, int is_queued)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct capture_shared *shared = only_element(&capture_shared);
	struct ring_writer writer;

	if (!shared || !ring_find(&writer, NULL, RECORD_CPU_TARGET) || !(task->pid || is_softirq))
		return false;
	if (writer.cpu->measurer_tid)
		return is_softirq || !is_measurer(&writer, task);
	if (is_workload(task->pid))
		return is_softirq;

	const struct rq___capture *queue = run_queue(task);
	return shared->workload.count && (!queue || queue->nr_running > (task->pid && is_queued));
}

/* The time that the stack takes belongs to the code that is sampled, so the clock is read anew. */
static __always_inline void take_sample(struct ring_writer *writer, __u8 type, int admission,
					bool is_of_interrupted)
{
	__u32 stack = stack_take(writer->context, admission, is_of_interrupted);

	if (!stack)
		return;

	struct record_event *record = task_reserve_event(writer, sizeof(*record), type, stack);
	if (record)
		ring_submit(writer, record);
	writer->now_ns = bpf_ktime_get_ns();
}

/*
 * Ends a run that has passed the threshold, and asks for the stack at which the thread sleeps. A
 * preempted thread gives none: it is mostly stopped where it has woken another, and not at random.
 */
__noinline int end_long_run(__u64 now_ns, __u64 run_ns, __u32 state, int has_sample)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	if (!may_cause_gap(false, !state))
		return STACK_REFUSED;

	bool is_longest = culprit_add_run(task, run_ns);
	/* An idle kworker and a dying thread always have the same stack. */
	if (has_sample || !state || state & TASK_NOLOAD || task->flags & PF_EXITING)
		return STACK_REFUSED;
	if (!is_longest && !stack_quota_picks(hash_add(hash_add(STACK_AT_SLEEP, 0), task->pid),
					      now_ns, QUOTA_AT_SLEEP))
		return STACK_REFUSED;
	return stack_admit_culprit(now_ns, false, false);
}

/*
 * Asks for the stack of a thread that leaves the CPU to a late measurer. If it was preempted, that
 * shows where it let go.
 */
__noinline int admit_blocker(__u64 now_ns)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct capture_cpu *cpu = only_element(&capture_cpus);

	if (!cpu || !task->pid || task->flags & PF_EXITING)
		return STACK_REFUSED;
	if (!is_among_latest(cpu, now_ns) &&
	    !stack_quota_picks(hash_add(hash_add(STACK_AT_SLEEP, 0), task->pid), now_ns,
			       QUOTA_AT_TICK))
		return STACK_REFUSED;
	return stack_admit_culprit(now_ns, false, false);
}

/* Call it on a target, before the switch is recorded. `state` is 0 if the thread was preempted. */
static __always_inline void capture_switch(struct ring_writer *writer, __u32 state,
					   const struct task_struct *next)
{
	struct capture_cpu *cpu = settings.stacks_above_ns ? only_element(&capture_cpus) : NULL;

	if (!cpu)
		return;

	__u64 run_ns = writer->now_ns - cpu->thread_since_ns;
	if (settings.measurers_sleep) {
		/* A tick's stack shows where the thread worked, and this one only where it let go.
		 */
		if (run_ns >= settings.stacks_above_ns && is_wakeup_late(cpu, writer->now_ns) &&
		    !(cpu->has_sample && cpu->taken_ns > cpu->deadline_ns))
			take_sample(writer, state ? CAPTURE_SLEEP_SAMPLE : CAPTURE_SAMPLE,
				    admit_blocker(writer->now_ns), false);
		if (is_measurer(writer, next))
			cpu->deadline_ns = 0;
	} else if (run_ns < settings.stacks_above_ns) {
		struct culprit *culprit = culprit_find(writer->task);

		if (culprit)
			culprit->was_long = false;
	} else if (cpu->thread_since_ns) {
		take_sample(writer, CAPTURE_SLEEP_SAMPLE,
			    end_long_run(writer->now_ns, run_ns, state, cpu->has_sample), false);
	}
	cpu->thread_since_ns = writer->now_ns;
	cpu->has_sample = false;
}

/*
 * Call it on a target, with the time at a handler's entry and with 0 at its exit. The preempt count
 * shows a softirq for longer than that, but a sample from then would be taken for the thread's.
 */
static __always_inline void capture_softirq_since(__u64 since_ns)
{
	struct capture_cpu *cpu = settings.stacks_above_ns ? only_element(&capture_cpus) : NULL;

	if (cpu)
		cpu->softirq_since_ns = since_ns;
}

/*
 * A tick seldom falls in a short run. So if a thread's previous run passed the threshold, the
 * present one is sampled from its start. That also gives its first microseconds their fair share.
 */
static __always_inline bool is_sample_due(const struct capture_cpu *cpu,
					  const struct task_struct *task, __u64 now_ns,
					  bool is_softirq)
{
	if (now_ns - cpu->sampled_ns < SAMPLES_APART_NS)
		return false;
	if (settings.measurers_sleep)
		return is_wakeup_late(cpu, now_ns);
	if (is_softirq)
		return cpu->softirq_since_ns &&
		       now_ns - cpu->softirq_since_ns >= settings.stacks_above_ns;
	if (now_ns - cpu->thread_since_ns >= settings.stacks_above_ns)
		return true;

	const struct culprit *culprit = culprit_find(task);
	return culprit && culprit->was_long;
}

/* Asks for the stack of what a timer has interrupted. */
__noinline int admit_tick_sample(__u64 now_ns, int is_softirq)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct capture_cpu *cpu = only_element(&capture_cpus);

	if (!cpu)
		return STACK_REFUSED;
	if (!cpu->thread_since_ns)
		cpu->thread_since_ns = now_ns;
	if (!is_sample_due(cpu, task, now_ns, is_softirq) || !may_cause_gap(is_softirq, true))
		return STACK_REFUSED;
	cpu->sampled_ns = now_ns;

	__u32 sampled = is_softirq ? ~bpf_get_smp_processor_id() : task->pid;
	bool is_needed = settings.measurers_sleep && is_among_latest(cpu, now_ns) &&
			 cpu->taken_ns < cpu->deadline_ns;
	if (!is_needed &&
	    !stack_quota_picks(hash_add(hash_add(STACK_AT_TICK, 0), sampled), now_ns,
			       is_real_time(task) ? QUOTA_AT_TICK_IF_REAL_TIME : QUOTA_AT_TICK))
		return STACK_REFUSED;

	int admission = stack_admit_culprit(now_ns, is_softirq, false);
	if (admission != STACK_REFUSED && !is_softirq)
		cpu->has_sample = true;
	if (admission != STACK_REFUSED)
		cpu->taken_ns = now_ns;
	return admission;
}

/* Arm's timer is a device interrupt like any other. x86's has tracepoints of its own. */
static __always_inline bool capture_is_tick(const struct irqaction *action)
{
	const char expected[] = "arch_timer";
	char name[sizeof(expected) + 1];

	if (!bpf_core_field_exists(((struct pt_regs___arm64 *)0)->pstate) ||
	    bpf_probe_read_kernel_str(name, sizeof(name), action->name) != sizeof(expected))
		return false;
	for (unsigned i = 0; i < sizeof(expected); i++)
		if (name[i] != expected[i])
			return false;
	return true;
}

/* Call it on a target, before the entry of a timer interrupt is recorded. */
static __always_inline void capture_tick_entry(struct ring_writer *writer)
{
	struct capture_cpu *cpu = only_element(&capture_cpus);
	const struct rq___capture *queue = run_queue(writer->task);

	if (!cpu)
		return;
	if (queue)
		cpu->clock_at_entry_ns = queue->clock;
	if (settings.stacks_above_ns)
		take_sample(writer, CAPTURE_SAMPLE,
			    admit_tick_sample(writer->now_ns, in_softirq(writer->task)), true);
}

/* The kernel's count of this CPU's steal time. It stays 0 if the hypervisor reports none. */
static __always_inline __u64 read_steal(const struct rq___capture *queue)
{
	if (bpf_core_field_exists(queue->prev_steal_time_rq) && queue->prev_steal_time_rq)
		return queue->prev_steal_time_rq;
	return bpf_core_field_exists(queue->prev_steal_time) ? queue->prev_steal_time : 0;
}

/*
 * Call it on a target, after the exit of a timer interrupt is recorded. The kernel updates its
 * count in the tick. After another timer, an unchanged count does not show that nothing was stolen.
 */
static __always_inline void capture_tick_exit(const struct ring_writer *writer)
{
	struct capture_cpu *cpu = only_element(&capture_cpus);
	const struct rq___capture *queue = run_queue(writer->task);

	if (!cpu || !queue || !writer->cpu->measurer_tid)
		return;

	__u64 steal_ns = read_steal(queue), earlier_ns = cpu->steal_ns, jiffies = bpf_jiffies64();
	bool was_tick = jiffies != cpu->jiffies && queue->clock != cpu->clock_at_entry_ns;
	if (steal_ns == earlier_ns && !was_tick)
		return;
	cpu->steal_ns = steal_ns;
	cpu->jiffies = jiffies;
	if (!earlier_ns || steal_ns < earlier_ns)
		return;

	struct capture_steal *record = ring_reserve(writer, sizeof(*record), CAPTURE_STEAL, 0);
	if (!record)
		return;
	record->steal_ns = steal_ns - earlier_ns;
	ring_submit(writer, record);
}

/* Whether the stack of the thread's waker is of interest. */
static __always_inline bool capture_wants_waker(const struct task_struct *woken)
{
	return settings.stacks_above_ns && !settings.measurers_sleep && culprit_find(woken);
}

/*
 * Call it as a thread is woken for a target, or moved there. The IPI that may follow is traced
 * before it goes out, so a stack of its sender would delay that thread.
 */
static __always_inline void capture_arrival(const struct ring_writer *writer,
					    const struct task_struct *arriving)
{
	struct capture_cpu *cpu = settings.stacks_above_ns ? only_element(&capture_cpus) : NULL;

	if (cpu && (is_real_time(arriving) || is_workload(arriving->pid)))
		cpu->urgent_until_ns = writer->now_ns + WAKEUP_TO_IPI_NS;
}

/*
 * Asks for the stack of a culprit's waker, which delays the woken thread. A watched thread can be a
 * culprit, from the time before the reader knew it.
 */
static __always_inline int capture_admit_waker(const struct ring_writer *writer,
					       const struct task_struct *woken)
{
	if (!capture_wants_waker(woken) || is_workload(woken->pid))
		return STACK_REFUSED;
	return stack_admit_origin(writer->now_ns, STACK_OF_WAKER, woken->pid, is_real_time(woken));
}

/* Returns a stack's serial, or 0. */
static __always_inline __u32 capture_sender(const struct ring_writer *writer, const void *callback)
{
	struct capture_cpu *cpu = settings.stacks_above_ns ? only_element(&capture_cpus) : NULL;

	if (cpu && writer->now_ns < cpu->urgent_until_ns) {
		cpu->urgent_until_ns = 0;
		return 0;
	}
	return stack_of_origin(writer, STACK_OF_SENDER, (__u64)callback);
}

static __always_inline bool capture_kernel_traces_senders(void)
{
	return bpf_core_type_exists(struct trace_event_raw_ipi_send_cpu);
}

/*
 * The CPUs that a shootdown by the running thread goes to, for a kernel that does not say: those
 * that use its address space. NULL for a kernel thread, which flushes the address spaces of others.
 */
static __always_inline const __u64 *capture_shootdown_mask(void)
{
	const struct task_struct___stack *task = (const void *)bpf_get_current_task_btf();
	const char *memory = (const char *)BPF_CORE_READ(task, mm);

	if (!memory || !bpf_core_field_exists(((struct mm_struct___cpus *)0)->cpu_bitmap))
		return NULL;
	return (const __u64 *)(memory + bpf_core_field_offset(struct mm_struct___cpus, cpu_bitmap));
}
