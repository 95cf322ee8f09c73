/*
 * How a program learns where it runs, and writes a record to its CPU's ring.
 *
 * An interrupt may run another program at any point. From Linux 7.0 a program may also be
 * preempted, if its tracepoint can be. It never changes its CPU.
 */
#pragma once

#include "trace/bpf/kernel.bpf.h"
#include "trace/bpf/records.h"

#define PROGRAM(tracepoint) SEC("tp_btf/" #tracepoint) int on_##tracepoint(__u64 *arguments)

const volatile struct record_settings settings SEC(".rodata.settings");

/* The reader sets the sizes of both arrays. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct record_cpu);
} cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 65536);
		});
} rings SEC(".maps");

/* One run of a program. */
struct ring_writer {
	void *context; /* the program's argument */
	struct record_cpu *cpu;
	__u32 cpu_number;
	/* ring_begin sets these. */
	struct task_struct *task; /* the running thread */
	__u64 now_ns;
	void *ring; /* NULL if the CPU was added to the machine a moment ago */
};

static __always_inline bool is_target(__u64 cpu)
{
	return (settings.targets[cpu / 64 % (RECORD_CPU_LIMIT / 64)] >> (cpu % 64)) & 1;
}

/* False unless this CPU has that role, or a higher one. It costs next to nothing. */
static __always_inline bool ring_find(struct ring_writer *writer, void *context,
				      enum record_cpu_role least)
{
	__u32 number = bpf_get_smp_processor_id();

	writer->context = context;
	writer->cpu_number = number;
	writer->cpu = bpf_map_lookup_elem(&cpus, &number);
	return writer->cpu && writer->cpu->role >= least;
}

/* Call it after ring_find, once it is clear that there is something to do. It reads the clock. */
static __always_inline void ring_begin(struct ring_writer *writer)
{
	__u32 number = writer->cpu_number;

	writer->now_ns = bpf_ktime_get_ns();
	writer->task = bpf_get_current_task_btf();
	writer->ring = bpf_map_lookup_elem(&rings, &number);
}

/* Returns a record with its head filled in, or NULL. `size` must be a constant. */
static __always_inline void *ring_try_reserve(const struct ring_writer *writer, __u64 size,
					      __u8 type, __u32 value)
{
	struct record_head *head = writer->ring ? bpf_ringbuf_reserve(writer->ring, size, 0) : NULL;

	if (head)
		*head = (struct record_head){ writer->now_ns, type, false, writer->cpu->lost,
					      value };
	return head;
}

/* The same, for a record whose absence is a loss of events. */
static __always_inline void *ring_reserve(const struct ring_writer *writer, __u64 size, __u8 type,
					  __u32 value)
{
	void *record = ring_try_reserve(writer, size, type, value);

	if (!record)
		__sync_fetch_and_add(&writer->cpu->lost, 1);
	return record;
}

/* How many bytes of the ring are free. A record that is a mere extra must leave most of them. */
static __always_inline __u64 ring_room(const struct ring_writer *writer)
{
	if (!writer->ring)
		return 0;
	return bpf_ringbuf_query(writer->ring, BPF_RB_RING_SIZE) -
	       bpf_ringbuf_query(writer->ring, BPF_RB_AVAIL_DATA);
}

/* Waking the reader interrupts this CPU, so it is done only on request, and once for each backlog.
 */
static __always_inline __u64 ring_wake_flag(const struct ring_writer *writer)
{
	struct record_cpu *cpu = writer->cpu;

	if (!settings.wakes_reader || cpu->has_woken || !writer->ring ||
	    bpf_ringbuf_query(writer->ring, BPF_RB_AVAIL_DATA) < cpu->wake_bytes)
		return BPF_RB_NO_WAKEUP;
	cpu->has_woken = true;
	return BPF_RB_FORCE_WAKEUP;
}

static __always_inline void ring_submit(const struct ring_writer *writer, void *record)
{
	bpf_ringbuf_submit(record, ring_wake_flag(writer));
}
