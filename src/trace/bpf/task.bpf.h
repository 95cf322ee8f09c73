/* Describes a thread: its numbers, name and cgroup, and whether an interrupt runs on top of it. */
#pragma once

#include "trace/bpf/cgroup.bpf.h"

/* The reader's PID namespace, and how deep it lies. The program learn_namespace sets them. */
const void *reader_namespace;
__u32 reader_level;

/* What a hard interrupt adds to the preempt count, which differs among kernels. 0 until one came.
 */
__u32 hardirq_offset;

#define PREEMPT_SERVING_SOFTIRQ 0x100
#define PREEMPT_UPPER_COUNTS 0x7fff0000

/* A thread has a number at each level of PID namespaces, down to its own. */
static __always_inline const struct upid *number_at_reader_level(const struct pid *pid)
{
	__u64 address = 0;

	/* This hides the pointer's type, as the verifier refuses a variable offset to a typed one.
	 */
	bpf_probe_read_kernel(&address, sizeof(address), &pid);
	return (const void *)(address + bpf_core_field_offset(pid->numbers) +
			      (__u64)reader_level * bpf_core_type_size(struct upid));
}

static __always_inline __u32 number_in_reader_namespace(const struct pid *pid)
{
	const struct upid *number = number_at_reader_level(pid);

	if (pid->level < reader_level || BPF_CORE_READ(number, ns) != reader_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

/* The thread's number in the reader's PID namespace, or 0. */
static __always_inline __u32 task_tid(const struct task_struct *task)
{
	return settings.in_pid_namespace ? number_in_reader_namespace(task->thread_pid) : task->pid;
}

static __always_inline __u32 task_pid(const struct task_struct *task)
{
	return settings.in_pid_namespace ? task_tid(task->group_leader) : task->tgid;
}

static __always_inline __u32 task_cpu(const struct task_struct *task)
{
	if (bpf_core_field_exists(task->thread_info.cpu))
		return task->thread_info.cpu;
	return ((const struct task_struct___old *)task)->cpu;
}

static __always_inline void task_copy_name(const struct task_struct *task, __u64 *out)
{
	const __u64 *name = (const __u64 *)task->comm;

	out[0] = name[0];
	out[1] = name[1];
}

static __always_inline void task_describe(const struct ring_writer *writer,
					  const struct task_struct *task, struct record_task *out)
{
	out->host_tid = task->pid;
	out->pid = task_pid(task);
	out->tid = task_tid(task);
	out->rank = task->prio;
	out->is_kernel = (task->flags & PF_KTHREAD) / PF_KTHREAD;
	task_copy_name(task, out->name);
	out->cgroup_id = cgroup_remembered(writer->cpu, task);
}

/* ring_reserve for a record that starts with a struct record_event. */
static __always_inline void *task_reserve_event(const struct ring_writer *writer, __u64 size,
						__u8 type, __u32 value)
{
	struct record_event *event = ring_reserve(writer, size, type, value);

	if (event)
		task_describe(writer, writer->task, &event->task);
	return event;
}

/*
 * On x86 the count is a per-CPU variable. A program can name one only if the kernel has the symbols
 * of its data, so it is found by its distance from the run queue.
 */
static __always_inline __u32 preempt_count(const struct task_struct *running)
{
	__u32 count = 0;

	if (bpf_core_field_exists(running->thread_info.preempt_count))
		return running->thread_info.preempt_count;
	bpf_probe_read_kernel(&count, sizeof(count),
			      (const char *)running->se.cfs_rq->rq + settings.preempt_count_offset);
	return count;
}

/* Call it at the entry of a hard interrupt. */
static __always_inline void learn_hardirq_offset(const struct task_struct *running)
{
	if (!hardirq_offset)
		hardirq_offset = preempt_count(running) & PREEMPT_UPPER_COUNTS;
}

/* Whether a hard interrupt, a softirq or an NMI is being served. */
static __always_inline bool in_interrupt(const struct task_struct *running)
{
	__u32 count = preempt_count(running), upper = count & PREEMPT_UPPER_COUNTS;

	if (bpf_core_field_exists(running->softirq_disable_cnt))
		count |= running->softirq_disable_cnt;
	return (upper && upper >= hardirq_offset) || count & PREEMPT_SERVING_SOFTIRQ;
}
