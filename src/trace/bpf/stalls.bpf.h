/*
 * The hooks and programs that say why a thread makes no progress. They do nothing unless the
 * settings follow stalls.
 */
#pragma once

#include "trace/bpf/origins.bpf.h"
#include "trace/bpf/place.bpf.h"
#include "trace/bpf/stall_records.h"

#define LOCK_WAITS 1024
#define SHORTEST_TRACED_CALL_NS 5000
#define FAULT_BURST_PAUSE_NS 50000
#define OPEN_CALLS 1024
#define SHORTEST_FOLLOWED_RUN_NS 20000

/* Stacks a second for each thread. docs/stalls.md has these figures too. */
#define QUOTA_OF_STALL 20
#define QUOTA_OF_UNCLEAR_WAIT 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
	char disk_name[RECORD_DEVICE_SIZE];
};

struct block_device {
	struct gendisk *bd_disk;
};

struct bio {
	struct block_device *bi_bdev;
};

#pragma clang attribute pop

struct stall_cpu {
	__u64 switched_ns;
	__u32 marker, has_marker; /* at the last tick or switch, if it was read then */
	__u32 disk_tid;		  /* the thread that has sent a request to `disk` */
	char disk[RECORD_DEVICE_SIZE];
	__u32 call_has_stack;
	__u64 burst_since_ns, faulted_ns;
	__u64 burst_stack_ns; /* the length at which the burst's next stack is due */

	/* With --syscalls: the running thread's call, until a record has announced it. */
	__u64 call_since_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stall_cpu);
} stall_cpus SEC(".maps");

/* The sleeps that a waker may have to explain. A new one replaces one with the same index. */
struct lock_wait {
	__u32 host_tid;
	__u32 futex;	/* enum place_futex */
	__u64 since_ns; /* 0 while the thread is in no such sleep */
	__u64 longest_ns;
} lock_waits[LOCK_WAITS];

/* The threads that left their CPU in a call that is followed. A new one replaces an old one. */
__u32 open_calls[OPEN_CALLS];

static __always_inline struct stall_cpu *stall_cpu_here(void)
{
	return settings.follows_stalls ? only_element(&stall_cpus) : NULL;
}

static __always_inline bool is_stalling_call(__u32 call)
{
	return call < RECORD_CALL_LIMIT && settings.stalling_calls[call / 64] >> (call % 64) & 1;
}

/* Asks for the stack of a watched thread that is stalled, or of the thread that ends the stall. */
__noinline int admit_stall_stack(__u64 now_ns, __u32 host_tid, __u32 per_second)
{
	if (!settings.stacks_above_ns || !is_workload(host_tid))
		return STACK_REFUSED;
	if (per_second &&
	    !stack_quota_picks(hash_add(hash_add(STACK_OF_STALL, per_second), host_tid), now_ns,
			       per_second))
		return STACK_REFUSED;
	return stack_admit_culprit(now_ns, handler_runs(), true);
}

static __always_inline void write_stall_stack(const struct ring_writer *writer,
					      const struct task_struct *task, __u32 stack)
{
	struct stall_stack *record =
		stack ? ring_reserve(writer, sizeof(*record), STALL_STACK, stack) : NULL;

	if (!record)
		return;
	record->host_tid = task->pid;
	ring_submit(writer, record);
}

/* The place of a thread that leaves its CPU, and the futex that it waits for. */
struct leaving {
	struct place place;
	__u64 address;
};

static __always_inline bool may_stall(__u32 state, struct place place)
{
	return place.flags & PLACE_UNINTERRUPTIBLE || place.futex > PLACE_FUTEX_IDLE ||
	       (state && place.flags & PLACE_IN_CALL && is_stalling_call(place.call));
}

/*
 * Returns whether the leaving thread has stayed in one call. Reading the marker is a tenth of our
 * cost of a switch, so a call is followed across a switch only if it may be or become a stall.
 */
static __always_inline bool follow_call(struct stall_cpu *cpu, const struct task_struct *task,
					const struct task_struct *next, bool is_in_call,
					bool is_suspect)
{
	__u32 host_tid = task->pid, next_tid = next->pid;
	__u32 *open_call = &open_calls[host_tid % OPEN_CALLS];
	bool compares = cpu->has_marker && is_in_call;

	cpu->has_marker = next_tid && open_calls[next_tid % OPEN_CALLS] == next_tid;

	__u32 marker = compares || cpu->has_marker ? read_call_marker(task) : 0;
	bool is_same = compares && marker == cpu->marker;

	if (is_in_call && (is_suspect || is_same))
		*open_call = host_tid;
	else if (*open_call == host_tid)
		*open_call = 0;
	cpu->marker = bpf_core_field_exists(((struct task_struct___stall *)0)->kstack_offset)
			      ? read_call_marker(next)
			      : marker;
	cpu->call_has_stack = false;
	return is_same;
}

/* Call it on a target, before the switch is recorded. `state` is 0 if the thread was preempted. */
static __always_inline struct leaving stall_leave(const struct ring_writer *writer, __u32 state,
						  const struct task_struct *next)
{
	struct stall_cpu *cpu = stall_cpu_here();
	struct task_struct *task = writer->task;
	struct leaving leaving = { 0 };

	if (!cpu)
		return leaving;

	/*
	 * The call in which a thread is preempted after a moment is not worth reading either. A
	 * deadline thread is the exception, because it waits for work with sched_yield.
	 */
	bool has_run = writer->now_ns - cpu->switched_ns >= SHORTEST_FOLLOWED_RUN_NS;
	bool reads_call =
		state || has_run || cpu->has_marker || settings.traces_calls || task->prio < 0;
	struct user_call call =
		reads_call && has_calls(task) ? read_user_call(task) : (struct user_call){ -1 };

	cpu->switched_ns = writer->now_ns;
	leaving.place.flags = settings.reads_registers ? PLACE_KNOWN : 0;
	place_in_call(&leaving.place, task, &call);
	if (!state) {
		if (is_throttled(task))
			leaving.place.flags |= PLACE_THROTTLED;
	} else if (state & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT) && !(state & TASK_NOLOAD)) {
		leaving.place.flags |= flags_of_deep_sleep(state);
	} else if (is_frozen(task)) {
		leaving.place.flags |= PLACE_STOPPED;
	} else if (call.number == settings.futex_call) {
		leaving.address = call.first;
		leaving.place.futex = classify_futex_wait(call.first, call.second, call.third);
	}
	if (follow_call(cpu, task, next, call.number >= 0,
			has_run || may_stall(state, leaving.place)))
		leaving.place.flags |= PLACE_SAME_CALL;
	return leaving;
}

static __always_inline void write_disk(const struct ring_writer *writer, struct stall_cpu *cpu)
{
	struct stall_disk *record =
		ring_reserve(writer, sizeof(*record), STALL_DISK, writer->task->pid);

	if (!record)
		return;
	__builtin_memcpy(record->name, cpu->disk, sizeof(record->name));
	ring_submit(writer, record);
}

/*
 * Notes a sleep that may be a stall, and asks for the sleeper's stack. A wait for a futex is often
 * too short for that, so its stack is left to the waker.
 */
__noinline int note_stalled_sleep(__u64 now_ns, __u32 flags, __u32 futex)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	__u32 host_tid = task->pid;
	struct lock_wait *wait = &lock_waits[host_tid % LOCK_WAITS];

	if (futex || (flags & PLACE_UNINTERRUPTIBLE && !(flags & PLACE_IO_WAIT))) {
		if (wait->host_tid != host_tid)
			wait->longest_ns = 0;
		wait->host_tid = host_tid;
		wait->futex = futex;
		wait->since_ns = now_ns;
	}
	return futex ? STACK_REFUSED : admit_stall_stack(now_ns, host_tid, QUOTA_OF_STALL);
}

/*
 * Call it after the switch is recorded. The stack delays the switch, but not the sleeper, unless
 * its sleep would have been shorter than that.
 */
static __always_inline void stall_after_switch(const struct ring_writer *writer, __u32 state,
					       struct place place)
{
	struct stall_cpu *cpu = may_stall(state, place) ? stall_cpu_here() : NULL;

	if (!cpu)
		return;
	if (cpu->disk_tid == (__u32)writer->task->pid) {
		cpu->disk_tid = 0;
		write_disk(writer, cpu);
	}

	int admission = note_stalled_sleep(writer->now_ns, place.flags, place.futex);
	write_stall_stack(writer, writer->task, stack_take(writer->context, admission, false));
}

/* Whether the thread is in a sleep that note_stalled_sleep has left to its waker. */
static __always_inline bool stall_wants_waker(const struct task_struct *woken)
{
	__u32 host_tid = woken->pid;
	const struct lock_wait *wait = &lock_waits[host_tid % LOCK_WAITS];

	return settings.follows_stalls && wait->host_tid == host_tid && wait->since_ns;
}

static __always_inline void write_wake_note(const struct ring_writer *writer, __u8 type,
					    __u32 host_tid)
{
	struct record_head *record = ring_reserve(writer, sizeof(*record), type, host_tid);

	if (record)
		ring_submit(writer, record);
}

/* A watched thread that wakes another has made progress, even if that one's CPU is no target. */
__noinline int stall_note_untraced_waking(void)
{
	__u32 host_tid = bpf_get_current_pid_tgid();
	struct ring_writer writer;

	if (!ring_find(&writer, NULL, RECORD_CPU_TARGET) || !is_workload(host_tid) ||
	    handler_runs())
		return 0;
	ring_begin(&writer);
	write_wake_note(&writer, STALL_PROGRESS, host_tid);
	return 0;
}

/* A thread that ends a wait for a futex from outside that call has only sent a signal. */
static __always_inline bool is_signal(const struct ring_writer *writer,
				      const struct lock_wait *wait)
{
	return wait->futex && !(writer->task->flags & PF_EXITING) &&
	       (!has_calls(writer->task) ||
		read_user_call(writer->task).number != settings.futex_call);
}

/* Ends such a sleep, and asks for the waker's stack. A new longest wait is always worth one. */
__noinline int admit_releaser_stack(__u64 now_ns, __u32 host_tid)
{
	struct lock_wait *wait = &lock_waits[host_tid % LOCK_WAITS];
	__u64 wait_ns = now_ns - wait->since_ns;
	__u32 per_second = QUOTA_OF_STALL;
	struct ring_writer writer;

	wait->since_ns = 0;
	if (handler_runs() || !ring_find(&writer, NULL, RECORD_CPU_OTHER))
		return STACK_REFUSED;
	ring_begin(&writer);
	writer.now_ns = now_ns;
	if (is_signal(&writer, wait)) {
		write_wake_note(&writer, STALL_SIGNAL, host_tid);
		return STACK_REFUSED;
	}
	if (wait_ns < settings.stacks_above_ns)
		return STACK_REFUSED;
	if (wait->futex == PLACE_FUTEX_UNCLEAR)
		per_second = QUOTA_OF_UNCLEAR_WAIT;
	else if (wait_ns > wait->longest_ns + wait->longest_ns / 64)
		per_second = 0;
	if (wait_ns > wait->longest_ns)
		wait->longest_ns = wait_ns;
	return admit_stall_stack(now_ns, host_tid, per_second);
}

/* A waker can read the user stack of a futex's waiter if they share their memory. */
static __always_inline void stall_take_waiter(const struct ring_writer *writer,
					      struct task_struct *woken)
{
	const struct task_struct___stall *waker = (const void *)writer->task;
	__u32 host_tid = woken->pid;

	if (settings.copies_user_stacks && lock_waits[host_tid % LOCK_WAITS].futex &&
	    waker->mm == ((const struct task_struct___stall *)woken)->mm)
		write_stall_stack(writer, woken, stack_take_of_sibling(woken));
}

/* Call it on a target, at the entry of a timer interrupt. It asks for the stack of a long call. */
__noinline int stall_note_tick(__u64 now_ns)
{
	struct stall_cpu *cpu = stall_cpu_here();
	struct ring_writer writer;

	if (!cpu || !ring_find(&writer, NULL, RECORD_CPU_TARGET))
		return STACK_REFUSED;
	ring_begin(&writer);
	writer.now_ns = now_ns;
	if (!has_calls(writer.task))
		return STACK_REFUSED;

	struct user_call call = read_user_call(writer.task);
	__u32 marker = read_call_marker(writer.task);
	bool is_same_call = cpu->has_marker && marker == cpu->marker;
	struct stall_place *record = ring_reserve(&writer, sizeof(*record), STALL_TICK, 0);

	cpu->marker = marker;
	cpu->has_marker = true;
	if (!record)
		return STACK_REFUSED;
	record->place = (struct place){ PLACE_KNOWN | (is_same_call ? PLACE_SAME_CALL : 0) };
	record->address = 0;
	place_in_call(&record->place, writer.task, &call);
	ring_submit(&writer, record);
	if (!is_same_call)
		cpu->call_has_stack = false;
	if (!is_same_call || call.number < 0 || cpu->call_has_stack)
		return STACK_REFUSED;
	cpu->call_has_stack = true;
	if (!settings.stacks_above_ns || !is_workload(writer.task->pid) ||
	    !stack_quota_picks(hash_add(hash_add(STACK_OF_STALL, 0), writer.task->pid), now_ns,
			       QUOTA_OF_STALL))
		return STACK_REFUSED;
	return stack_admit_culprit(now_ns, false, true);
}

/* Writes a record with the running thread's place, which says only whether it is in a call. */
static __always_inline void write_place(const struct ring_writer *writer, __u8 type, __u32 value,
					__u64 address)
{
	struct stall_place *record = ring_reserve(writer, sizeof(*record), type, value);

	if (!record)
		return;
	record->place = (struct place){ 0 };
	record->address = address;
	if (has_calls(writer->task)) {
		struct user_call call = read_user_call(writer->task);

		record->place.flags = PLACE_KNOWN;
		place_in_call(&record->place, writer->task, &call);
	}
	ring_submit(writer, record);
}

/*
 * Asks for a stack when a burst of faults passes the threshold, and whenever it has grown fourfold.
 * One would not do, as the reader ends a stall at a shorter pause than the one that ends a burst.
 */
__noinline int admit_fault_stack(__u64 now_ns)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct stall_cpu *cpu = stall_cpu_here();

	if (!cpu)
		return STACK_REFUSED;
	if (now_ns - cpu->faulted_ns > FAULT_BURST_PAUSE_NS) {
		cpu->burst_since_ns = now_ns;
		cpu->burst_stack_ns = settings.stacks_above_ns;
	}
	cpu->faulted_ns = now_ns;
	if (now_ns - cpu->burst_since_ns < cpu->burst_stack_ns)
		return STACK_REFUSED;
	cpu->burst_stack_ns = 4 * (now_ns - cpu->burst_since_ns);
	return admit_stall_stack(now_ns, task->pid, QUOTA_OF_STALL);
}

static __always_inline void stall_begin_fault(const struct ring_writer *writer, __u64 address)
{
	write_place(writer, STALL_FAULT, 0, address);
	write_stall_stack(writer, writer->task,
			  stack_take(writer->context, admit_fault_stack(writer->now_ns), false));
}

/* A slow fault, as for a huge page, must not pass for a pause between two bursts. */
static __always_inline void stall_end_fault(const struct ring_writer *writer)
{
	struct stall_cpu *cpu = stall_cpu_here();

	if (cpu)
		cpu->faulted_ns = writer->now_ns;
}

/*
 * With --syscalls, a short call leaves no record. A call is announced only when it ends after a
 * while, or when anything else is about to be recorded on its CPU.
 */
static __noinline void stall_announce_call(const struct ring_writer *writer)
{
	struct stall_cpu *cpu = stall_cpu_here();

	if (!cpu || !cpu->call_since_ns)
		return;

	__u64 since_ns = cpu->call_since_ns;
	cpu->call_since_ns = 0;
	write_place(writer, STALL_CALL_BEGIN, 0, writer->now_ns - since_ns);
}

/* Begins a run that concerns only targets. */
static __always_inline bool begin_on_target(struct ring_writer *writer, void *context)
{
	if (!ring_find(writer, context, RECORD_CPU_TARGET))
		return false;
	ring_begin(writer);
	writer->cpu->is_undisturbed = false;
	if (settings.traces_calls)
		stall_announce_call(writer);
	return true;
}

static __always_inline struct stall_cpu *stall_cpu_of_watched(struct ring_writer *writer,
							      void *context)
{
	if (!ring_find(writer, context, RECORD_CPU_TARGET) ||
	    !is_workload(bpf_get_current_pid_tgid()))
		return NULL;
	return stall_cpu_here();
}

PROGRAM(sys_enter)
{
	struct ring_writer writer;
	struct stall_cpu *cpu = stall_cpu_of_watched(&writer, arguments);

	if (cpu)
		cpu->call_since_ns = bpf_ktime_get_ns();
	return 0;
}

PROGRAM(sys_exit)
{
	struct ring_writer writer;
	struct stall_cpu *cpu = stall_cpu_of_watched(&writer, arguments);

	if (!cpu)
		return 0;
	ring_begin(&writer);
	if (writer.now_ns - cpu->call_since_ns < SHORTEST_TRACED_CALL_NS) {
		cpu->call_since_ns = 0;
		return 0;
	}
	stall_announce_call(&writer);
	write_place(&writer, STALL_CALL_END, 0, 0);
	return 0;
}

PROGRAM(block_bio_queue)
{
	const struct bio *bio = POINTER_ARGUMENT(arguments, 0);
	struct stall_cpu *cpu = stall_cpu_here();

	if (!cpu || !bpf_core_field_exists(bio->bi_bdev))
		return 0;
	cpu->disk_tid = bpf_get_current_pid_tgid();
	bpf_probe_read_kernel_str(cpu->disk, sizeof(cpu->disk), bio->bi_bdev->bd_disk->disk_name);
	return 0;
}

/* A thread that lacks memory reclaims or compacts some itself, without leaving its CPU. */
#define RECLAIM_PROGRAM(tracepoint, type)                 \
	PROGRAM(tracepoint)                               \
	{                                                 \
		struct ring_writer writer;                \
                                                          \
		if (begin_on_target(&writer, arguments))  \
			write_place(&writer, type, 0, 0); \
		return 0;                                 \
	}
#define RECLAIM_PROGRAMS(name)                             \
	RECLAIM_PROGRAM(name##_begin, STALL_RECLAIM_BEGIN) \
	RECLAIM_PROGRAM(name##_end, STALL_RECLAIM_END)

RECLAIM_PROGRAMS(mm_vmscan_direct_reclaim)
RECLAIM_PROGRAMS(mm_vmscan_memcg_reclaim)
RECLAIM_PROGRAMS(mm_compaction)
