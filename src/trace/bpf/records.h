/*
 * What the BPF programs and their reader share: the settings, each CPU's state, and the records in
 * the rings. Both compilers read this file, so it holds only types of a fixed size.
 */
#pragma once

#include "trace/place.h"

#define RECORD_CPU_LIMIT 8192 /* the most that Linux can be built for */
#define RECORD_CALL_LIMIT 512
#define RECORD_NAME_SIZE 16
#define RECORD_TEXT_SIZE 64
#define RECORD_SIZE_LIMIT 16384 /* of any record */

/* The reader sets these before the load. The verifier knows them, and drops the code they rule out.
 */
struct record_settings {
	__u64 targets[RECORD_CPU_LIMIT / 64];
	__u64 stacks_above_ns; /* 0 to take no stacks */
	/* x86: from a CPU's run queue to its preempt count, which are both per-CPU variables. */
	__s64 preempt_count_offset;
	__s64 call_marker_offset; /* the same for the call marker (place.bpf.h); 0 if there is none
				   */
	__u64 stalling_calls[RECORD_CALL_LIMIT / 64]; /* those in which any sleep is a stall */
	__u32 futex_call, ioctl_call;		      /* their numbers */
	__u32 mask_words;			      /* the length of the kernel's CPU masks */
	__u8 in_pid_namespace;
	__u8 wakes_reader;
	__u8 copies_user_stacks;
	__u8 reads_registers; /* the kernel has bpf_task_pt_regs */
	__u8 follows_stalls, traces_calls;
	__u8 measurers_sleep;
	__u8 switch_has_state; /* sched_switch has a fourth argument */
};

enum record_cpu_role {
	RECORD_CPU_OFF,
	RECORD_CPU_OTHER, /* only what it does to the targets is recorded */
	RECORD_CPU_TARGET,
};

/* An element of the map "cpus", which the reader has in its memory too. */
struct record_cpu {
	/* The reader writes these. */
	__u32 role;
	__u32 measurer_tid; /* in the reader's PID namespace; 0 if there is none */
	__u32 wake_bytes;   /* the backlog that wakes the reader */
	__u32 has_woken;    /* set by the programs, and cleared when the ring has been read */

	__u64 lost; /* records that found no room */

	/* The cgroup that was last looked up, with the thread and the css_set that it is for. */
	__u64 cgroup_id, cgroup_set;
	__u32 cgroup_tid;

	__u32 is_undisturbed; /* a target whose only records since a switch have been arrivals */
} __attribute__((aligned(128)));

/* The comments give each type's struct, and what its `value` is. */
enum record_type {
	RECORD_EXIT,	  /* record_head: enum record_handler */
	RECORD_FAULT,	  /* record_head: enum record_fault */
	RECORD_VECTOR,	  /* record_event: enum record_vector */
	RECORD_SOFTIRQ,	  /* record_event: the softirq's number */
	RECORD_DEVICE,	  /* record_named: the IRQ's number */
	RECORD_NAMED_IPI, /* record_named */
	RECORD_NMI,	  /* record_function: how long the handler ran, in nanoseconds */
	RECORD_FUNCTION,  /* record_function: enum record_function_kind */
	RECORD_SWITCH,	  /* record_switch: the state in which the thread left, 0 if preempted */
	RECORD_WAKING,	  /* record_arrival: the thread's CPU */
	RECORD_WAKEUP,	  /* record_arrival: the thread's CPU */
	RECORD_MIGRATE,	  /* record_arrival: the thread's new CPU */
	RECORD_FORK,	  /* record_arrival */
	RECORD_IPI_SENT,  /* record_ipi: the number of the CPU that bit 0 stands for */
	RECORD_FIRST_CAPTURED, /* capture_records.h and stall_records.h have the other types */
};

enum record_handler {
	RECORD_HANDLER_IRQ,
	RECORD_HANDLER_IPI,
	RECORD_HANDLER_SOFTIRQ
};

enum record_fault {
	RECORD_FAULT_BEGIN,
	RECORD_FAULT_MINOR_END,
	RECORD_FAULT_MAJOR_END
};

enum record_function_kind {
	RECORD_FUNCTION_CALL,
	RECORD_FUNCTION_TLB_FLUSH, /* it has no address */
};

/* x86's interrupts that have tracepoints of their own. trace/tracepoints.c describes them. */
#define RECORD_VECTORS(X)       \
	X(local_timer)          \
	X(reschedule)           \
	X(call_function)        \
	X(call_function_single) \
	X(irq_work)             \
	X(x86_platform_ipi)     \
	X(thermal_apic)         \
	X(threshold_apic)       \
	X(deferred_error_apic)  \
	X(error_apic)           \
	X(spurious_apic)
#define RECORD_VECTOR_CONSTANT(name) RECORD_VECTOR_##name,
enum record_vector {
	RECORD_VECTORS(RECORD_VECTOR_CONSTANT) RECORD_VECTOR_COUNT
};
#define RECORD_FIRST_RARE_VECTOR RECORD_VECTOR_irq_work

struct record_head {
	__u64 time_ns; /* on the host's CLOCK_MONOTONIC */
	__u8 type;
	__u8 in_interrupt; /* set only in records that are aimed at a CPU */
	__u16 lost;	   /* the low bits of the CPU's count, which show where a loss lies */
	__u32 value;
};

struct record_task {
	__u32 host_tid;
	__u32 pid, tid; /* in the reader's PID namespace; 0 if the thread has none there */
	__s16 rank;	/* the kernel's priority */
	__u16 is_kernel;
	__u64 cgroup_id;
	__u64 name[RECORD_NAME_SIZE / 8];
};

/* The start of every record that names the running thread. */
struct record_event {
	struct record_head head;
	struct record_task task;
};

struct record_named {
	struct record_event event;
	char name[RECORD_TEXT_SIZE];
};

struct record_function {
	struct record_event event;
	__u64 address;
};

struct record_switch {
	struct record_event event;
	struct record_task next;
	struct place place; /* of the thread that leaves */
	__u64 address;	    /* of the futex that it waits for */
};

struct record_arrival {
	struct record_event event;
	__u32 host_tid;
	__s32 rank;
	__u32 from_cpu;
	__u32 stack; /* the serial number of the waker's, or 0 */
	__u64 name[RECORD_NAME_SIZE / 8];
};

struct record_ipi {
	struct record_event event;
	__u64 cpus;    /* a bit for each target among 64 CPUs */
	__u32 stack;   /* the serial number of the sender's, or 0 */
	__u32 is_call; /* rather than a reschedule; it counts only if there is no reason */
	char reason[RECORD_NAME_SIZE]; /* Arm's words for the IPI */
};

#define RECORD_CGROUP_RING_BYTES (512U << 10)
#define RECORD_CGROUP_DEPTH 16
#define RECORD_CGROUP_NAME_SIZE 256
/* An id has its hierarchy's number from this bit up. That of cgroup v2 is 0. */
#define RECORD_CGROUP_HIERARCHY_SHIFT 56

/* The only record of the ring "cgroup_paths", which all CPUs share. */
struct record_cgroup {
	__u64 id;
	__u64 depth;
	char names[RECORD_CGROUP_DEPTH][RECORD_CGROUP_NAME_SIZE]; /* innermost first */
};
