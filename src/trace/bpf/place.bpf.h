/*
 * Reads where a thread is in the kernel, from its saved registers and its flags.
 *
 * A switch and a tick each carry the running thread's place in the kernel (trace/place.h). Neither
 * shows whether a thread in a system call has been in that call all along, or makes it over and
 * over. The *call marker* does: it is the seed from which the kernel moves its stack at random, and
 * each system call changes it.
 */
#pragma once

#include "trace/bpf/stack.bpf.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_RTLOCK_WAIT 0x1000
#define PF_MEMALLOC 0x00000800
#define RWSEM_HAS_WAITERS 0x2
#define RWSEM_OWNER_FLAGS 0x7UL
#define KVM_RUN 0xae80
#define X86_CS_OF_64_BIT 0x33
#define ARM64_PSTATE_32_BIT 0x10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___x86_call {
	unsigned long di, si, dx, orig_ax;
};

struct pt_regs___arm64_call {
	__u64 regs[31];
	__u64 pstate, orig_x0;
	int syscallno;
};

struct pt_regs___x86_segment {
	unsigned long cs; /* only its low 16 bits count, which is all that later kernels declare */
};

struct rw_semaphore {
	struct {
		long counter;
	} count, owner; /* neither exists with PREEMPT_RT */
};

struct mm_struct___lock {
	struct rw_semaphore mmap_lock;
};

struct rt_mutex_waiter {
	void *lock;
};

struct cfs_rq___quota {
	int throttle_count;
};

struct task_struct___stall {
	unsigned in_iowait : 1;
	unsigned in_memstall : 1; /* with CONFIG_PSI */
	unsigned frozen : 1;	  /* by the freezer of cgroup v2 */
	bool throttled;		  /* from Linux 6.18, which throttles a thread and not its queue */
	__u32 kstack_offset;	  /* on the kernels that keep the call marker for each thread */
	struct rt_mutex_waiter *pi_blocked_on;
	struct mm_struct___lock *mm;
};

#pragma clang attribute pop

static __always_inline __u32 read_call_marker(const struct task_struct *task)
{
	const struct task_struct___stall *own = (const void *)task;
	__u32 marker = 0;

	if (bpf_core_field_exists(own->kstack_offset))
		return own->kstack_offset;
	if (settings.call_marker_offset)
		bpf_probe_read_kernel(&marker, sizeof(marker),
				      (const char *)task->se.cfs_rq->rq +
					      settings.call_marker_offset);
	return marker;
}

/* The reader runs this a few times, to see whether its own calls change the marker. */
SEC("raw_tp")
int learn_call_marker(void *context)
{
	return read_call_marker(bpf_get_current_task_btf());
}

/* A thread's system call, as its saved registers show it. */
struct user_call {
	long number; /* negative outside a call */
	__u64 first;
	__u32 second, third;
};

static __always_inline struct user_call read_user_call(struct task_struct *task)
{
	const void *registers = (const void *)bpf_task_pt_regs(task);
	const struct pt_regs___x86_call *x86 = registers;
	const struct pt_regs___arm64_call *arm = registers;
	struct user_call call = { -1 };
	bool is_foreign = false;

	if (bpf_core_field_exists(x86->orig_ax)) {
		const struct pt_regs___x86_segment *segment = registers;

		call = (struct user_call){ (int)x86->orig_ax, x86->di, x86->si, x86->dx };
		is_foreign = (__u16)segment->cs != X86_CS_OF_64_BIT;
	} else if (bpf_core_field_exists(arm->syscallno)) {
		call = (struct user_call){ arm->syscallno, arm->orig_x0, arm->regs[1],
					   arm->regs[2] };
		is_foreign = arm->pstate & ARM64_PSTATE_32_BIT;
	}
	if (call.number >= 0 && (is_foreign || call.number > PLACE_FOREIGN_CALL))
		call.number = PLACE_FOREIGN_CALL;
	return call;
}

/* Whether the thread can be in a system call, and the programs can see that. */
static __always_inline bool has_calls(const struct task_struct *task)
{
	return settings.reads_registers && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
}

static __always_inline void place_in_call(struct place *place, const struct task_struct *task,
					  const struct user_call *call)
{
	/* A thread that is killed keeps the registers of its last call. */
	place->flags |= (task->flags & PF_EXITING) / PF_EXITING * PLACE_EXITING;
	if (call->number < 0)
		return;
	place->flags |= PLACE_IN_CALL;
	place->call = call->number;
	if (call->number == settings.ioctl_call && call->second == KVM_RUN)
		place->flags |= PLACE_RUNS_GUEST;
}

/* The running thread's futex wait, as an enum place_futex. A missing page is not fetched. */
__noinline int classify_futex_wait(__u64 address, __u32 operation, __u32 value)
{
	struct place_futex_call call = { address, operation, value };

	/* This is a copy to the task's own stack, so trace/bpf/user_copy.h does not concern it. */
	call.has_memory = !bpf_probe_read_user(&call.memory, sizeof(call.memory),
					       (const void *)address - sizeof(call.memory.before));
	return place_futex_of(&call);
}

/*
 * The flags of the running thread's uninterruptible sleep. A waiter for mmap_lock marks the lock
 * before it sleeps. If another thread has done that, the reader finds out from the stack.
 */
__noinline int flags_of_deep_sleep(__u32 state)
{
	const struct task_struct___stall *task = (const void *)bpf_get_current_task_btf();
	const struct rw_semaphore *mmap_lock = &task->mm->mmap_lock;
	int flags = PLACE_UNINTERRUPTIBLE;

	if (((const struct task_struct *)task)->flags & PF_MEMALLOC)
		return flags | PLACE_MEMORY_STALL;
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
		return flags | PLACE_IO_WAIT;
	if (bpf_core_field_exists(task->in_memstall) &&
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall))
		return flags | PLACE_MEMORY_STALL;
	if (state & TASK_RTLOCK_WAIT || task->pi_blocked_on) {
		__u64 lock = (__u64)BPF_CORE_READ(task, pi_blocked_on, lock);
		__u64 start = (__u64)BPF_CORE_READ(task, mm) +
			      bpf_core_field_offset(struct mm_struct___lock, mmap_lock);

		return flags |
		       (lock - start < bpf_core_type_size(struct rw_semaphore) ? PLACE_MMAP_LOCK
									       : PLACE_KERNEL_LOCK);
	}
	if (bpf_core_field_exists(mmap_lock->count) &&
	    mmap_lock->count.counter & RWSEM_HAS_WAITERS &&
	    (mmap_lock->owner.counter & ~RWSEM_OWNER_FLAGS) != bpf_get_current_task())
		return flags | PLACE_MMAP_LOCK;
	return flags;
}

static __always_inline bool is_throttled(const struct task_struct *task)
{
	const struct task_struct___stall *own = (const void *)task;
	const struct cfs_rq___quota *queue = (const void *)task->se.cfs_rq;

	if (bpf_core_field_exists(own->throttled))
		return own->throttled;
	return bpf_core_field_exists(queue->throttle_count) && !is_real_time(task) &&
	       queue->throttle_count;
}

static __always_inline bool is_frozen(const struct task_struct *task)
{
	const struct task_struct___stall *own = (const void *)task;

	return bpf_core_field_exists(own->frozen) && BPF_CORE_READ_BITFIELD(own, frozen);
}
