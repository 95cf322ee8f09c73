/* The stream that every engine produces for a CPU, and that attribution consumes in time order. */
#pragma once

#include "trace/cause_id.h"

enum trace_event_type {
	/* From the engine. */
	TRACE_RUN_START,  /* the origin of the result's times */
	TRACE_MEASURE_ON, /* runtime is the time from ON to OFF */
	TRACE_MEASURE_OFF,
	TRACE_PERIOD_END,
	TRACE_GAP_BEGIN,
	TRACE_GAP_END,
	/* Passive: `task` runs, and in that role from now on. An idle CPU's time is `cause.kind`.
	 */
	TRACE_ROLE,
	/* Passive: `cause` has waited for `runtime_ns`, through several gaps or on several CPUs. */
	TRACE_WAIT,

	/* From the kernel, on this CPU. `task` is the thread that was running. */
	TRACE_ENTER,	/* `cause` is an interrupt, softirq or NMI */
	TRACE_EXIT,	/* of the innermost one of `cause.kind` */
	TRACE_SWITCH,	/* from `task` to the thread `cause` */
	TRACE_FUNCTION, /* what runs now starts on `function`, until the next one */
	TRACE_LOST_BEGIN,
	TRACE_LOST_END,

	/* From the kernel, on any CPU, and aimed at this one. `cause.name` says who did it. */
	TRACE_WAKING, /* of `cause.task`, which may yet go to another CPU */
	TRACE_WAKEUP, /* of `cause.task`, which is now queued here */
	TRACE_IPI_SENT,

	/* For noise/engines/passive/sched_tracker.h and noise/stream/delayed_threads.h alone. */
	TRACE_FORK,	/* `task` has made `cause.task` */
	TRACE_MIGRATE,	/* of `cause.task`, to this CPU */
	TRACE_DEPART,	/* of `cause.task`, from this CPU; not for the passive engine */
	TRACE_RUNNABLE, /* /proc showed `cause.task` running or waiting here */
	TRACE_FAULT,	/* a page fault of the running thread */
	TRACE_MINOR_FAULT_END,
	TRACE_MAJOR_FAULT_END,
};

/* An IPI is matched with the latest one sent on the same channel. */
enum trace_ipi_channel {
	IPI_NO_CHANNEL,
	IPI_RESCHEDULE,
	IPI_CALL,
	IPI_WORK,
	IPI_CHANNELS,
};

/* How a thread left the CPU. */
enum trace_task_state {
	TASK_PREEMPTED,
	TASK_BLOCKED,
	TASK_IDLE, /* a kernel thread that has run out of work */
	TASK_ENDED,
};

/* Whose time a function may be. */
enum trace_function_scope {
	FUNCTION_OF_ANY,
	FUNCTION_OF_INTERRUPT, /* hard or soft */
	FUNCTION_OF_IPI,
};

struct trace_task {
	struct task_ids ids; /* a host_tid of 0 is the idle thread */
	bool is_measuring;   /* the thread whose lost time is measured on this CPU */
	bool is_quietcore, is_workload;
	char name[TASK_NAME_SIZE];
};

struct trace_event {
	uint64_t time_ns;
	enum trace_event_type type;
	union {
		bool is_cut;			 /* GAP_BEGIN: no clock read marks it */
		enum trace_ipi_channel channel;	 /* ENTER, IPI_SENT */
		enum trace_task_state state;	 /* SWITCH */
		enum trace_function_scope scope; /* FUNCTION */
	};
	bool has_no_exit;     /* ENTER: its end is not traced */
	bool is_local;	      /* WAKING, WAKEUP, IPI_SENT: done on this very CPU */
	bool in_interrupt;    /* the same: done by an interrupt, not by `task` */
	bool is_to_measuring; /* SWITCH: `cause` is the measuring thread */
	/* WAKEUP and MIGRATE: of `cause.task`. SWITCH: of `task`. See priority_kernel_rank. */
	int rank;
	char arrival_name[TASK_NAME_SIZE]; /* WAKEUP, MIGRATE: of `cause.task` */
	uint64_t function;		   /* FUNCTION, and ENTER of an NMI: a kernel address */
	uint64_t runtime_ns; /* PERIOD_END: its length, if MEASURE_ON was only a guess; else 0 */
	struct trace_task task;
	struct cause_id cause;
};
