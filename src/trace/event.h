/*
 * The event stream. A source (trace/source.h) reports what the kernel did, and whoever measures a
 * CPU adds marks of its own to the same stream, such as the start and end of a gap. Times are on
 * NOISE_CLOCK.
 */
#pragma once

#include <assert.h>

#include "trace/cause_id.h"
#include "trace/place.h"

/* The order of the types means nothing. Each needs a row in trace_event_traits (event.c). */
enum trace_event_type {
	TRACE_RUN_START,  /* the origin of the result's times */
	TRACE_MEASURE_ON, /* the runtime is the time from ON to OFF */
	TRACE_MEASURE_OFF,
	TRACE_PERIOD_END,
	TRACE_GAP_BEGIN,
	TRACE_GAP_END,
	/*
	 * Passive mode: `task` is running, and its flags say how to treat it from here on. If the
	 * CPU idles, that time is charged to `cause.kind`.
	 */
	TRACE_ROLE,
	/* Passive mode: `cause` has waited `runtime_ns`, over several gaps or on several CPUs. */
	TRACE_WAIT,
	TRACE_RUNNABLE, /* passive mode: /proc showed `cause.task` running or waiting here */
	TRACE_ASLEEP, /* passive mode: /proc showed `cause.task` asleep at `place` and `address` */

	TRACE_TRACER_SAMPLE, /* the timerlat tracer's own `latencies`, within their wake-up */

	/* Events of this CPU are missing from BEGIN to END. */
	TRACE_LOST_BEGIN,
	TRACE_LOST_END,

	/* `task` is the thread that was running on this CPU. */
	TRACE_ENTER,	/* `cause` is an interrupt, softirq or NMI */
	TRACE_EXIT,	/* of the innermost handler of `cause.kind` */
	TRACE_SWITCH,	/* from `task` to the thread `cause` */
	TRACE_FUNCTION, /* the running handler or thread is in `function`, until the next one */
	/* `stack` is that of the running handler, or else of the running thread. */
	TRACE_SAMPLE,
	TRACE_SOFTIRQ_RAISE, /* the running handler or thread has raised the softirq `cause` */
	TRACE_TICK_STOP,     /* the kernel has tried to stop the tick; see `tick_dependencies` */
	TRACE_STEAL, /* a hypervisor has kept the CPU for `runtime_ns` since the last such event */

	/* Only with TRACE_WANT_TIMERS. These do not carry `task`. */
	TRACE_TIMER_SET, /* `timer` is started; its deadline is on its own clock */
	/*
	 * It comes just before the TRACE_FUNCTION of the callback. `timer` has either its deadline,
	 * or the address of an earlier TRACE_TIMER_SET and its offset, or neither.
	 */
	TRACE_TIMER_EXPIRY,

	/* The running thread takes a page fault. These do not carry `task`. */
	TRACE_FAULT, /* it may have `place` and `address` */
	TRACE_MINOR_FAULT_END,
	TRACE_MAJOR_FAULT_END,

	/* Only for a request that follows stalls. These have the running thread's `place`. */
	TRACE_TICK_PLACE, /* just before the entry of a timer interrupt */
	TRACE_CALL_BEGIN, /* the call began `runtime_ns` ago, and the CPU has had no event since */
	TRACE_CALL_END,
	TRACE_RECLAIM_BEGIN,
	TRACE_RECLAIM_END,
	/* These two are about `cause.task`, and follow the event with which its stall began. */
	TRACE_STALL_STACK,
	TRACE_STALL_DISK, /* it has sent a request to the disk `cause.name` */
	TRACE_PROGRESS,	  /* `cause.task` has woken a thread on a CPU that is no target */
	TRACE_SIGNALLED,  /* the wake-up of `cause.task` that follows is only for a signal */

	/* Done by any CPU, and aimed at this one. `cause.name` is the waker or the sender. */
	TRACE_WAKING, /* of `cause.task`, which may still go to another CPU */
	TRACE_WAKEUP, /* of `cause.task`, which is now queued here */
	TRACE_IPI_SENT,

	TRACE_MIGRATE, /* `cause.task` moves to this CPU */
	TRACE_DEPART,  /* `cause.task` moves away from this CPU */
	TRACE_FORK,    /* `task` has created `cause.task`; it concerns no CPU */

	TRACE_EVENT_TYPES,
};

enum trace_event_origin {
	TRACE_ORIGIN_MISSING, /* the type has no row in the table, which is a bug */
	TRACE_ORIGIN_MARK,    /* added by quietcore */
	TRACE_ORIGIN_LOCAL,   /* recorded by the kernel on the CPU that it concerns */
	TRACE_ORIGIN_REMOTE,  /* recorded by the kernel on whichever CPU acted */
};

struct trace_event_traits {
	enum trace_event_origin origin;
	bool may_be_dropped; /* by a full queue, which counts it as lost */
	bool shows_task;     /* `task` is the thread that runs on the event's CPU */
};

extern const struct trace_event_traits trace_event_traits[TRACE_EVENT_TYPES];

static inline const struct trace_event_traits *trace_event_traits_of(enum trace_event_type type)
{
	assert(type < TRACE_EVENT_TYPES && trace_event_traits[type].origin != TRACE_ORIGIN_MISSING);
	return &trace_event_traits[type];
}

/* An IPI is matched with the latest one that was sent on the same channel. */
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

/* The contexts in which a traced function can run. */
enum trace_function_scope {
	FUNCTION_OF_ANY,
	FUNCTION_OF_INTERRUPT, /* hard or soft */
	FUNCTION_OF_IPI,
};

/* How a traced function was asked for. `cause.name` is then who did that. */
enum trace_function_request {
	REQUEST_NOT_KNOWN,
	REQUEST_TIMER_ARMED,
	REQUEST_WORK_QUEUED,
};

struct trace_task {
	struct task_ids ids; /* a host_tid of 0 is the idle thread */
	bool is_measuring;   /* the thread whose lost time is measured on this CPU */
	bool is_quietcore, is_workload;
	bool has_rank;
	int16_t rank; /* see priority_kernel_rank */
	char name[TASK_NAME_SIZE];
	uint64_t cgroup_id; /* as in struct cause_id */
};

/* A high-resolution timer. */
struct trace_timer {
	uint64_t address;
	uint64_t deadline_ns, slack_ns;
	int64_t offset_ns; /* from the timer's own clock to ours */
};

#define TRACE_NO_CPU (-1)

struct trace_event {
	uint64_t time_ns;
	enum trace_event_type type;
	/* The CPU that it concerns, or TRACE_NO_CPU. A mark for one CPU's queue leaves it unset. */
	int cpu;
	union {
		bool is_cut;  /* GAP_BEGIN: no clock read marks the start */
		bool is_read; /* GAP_END: a clock read of the measuring thread marks it */
		enum trace_ipi_channel channel;	 /* ENTER, IPI_SENT */
		enum trace_task_state state;	 /* SWITCH */
		enum trace_function_scope scope; /* FUNCTION */
		bool is_at_sleep; /* SAMPLE: it shows where the thread sleeps, not where it worked
				   */
	};
	bool has_no_exit;     /* ENTER: the handler's end is not traced */
	bool is_local;	      /* WAKING, WAKEUP, IPI_SENT: the CPU did this to itself */
	bool in_interrupt;    /* the same three: an interrupt did it, not `task` */
	int origin_cpu;	      /* the same three: the CPU that did it */
	bool is_to_measuring; /* SWITCH: `cause` is the measuring thread */
	/* WAKEUP and MIGRATE: of `cause.task`. SWITCH: of `task`. See priority_kernel_rank. */
	int rank;
	char arrival_name[TASK_NAME_SIZE];   /* WAKEUP, MIGRATE: the name of `cause.task` */
	enum trace_function_request request; /* FUNCTION */
	/*
	 * An id of trace/stacks/table.h, or 0. SAMPLE has the running code's stack. WAKING,
	 * IPI_SENT, SOFTIRQ_RAISE and FUNCTION may have the stack of whoever asked for the work.
	 */
	uint32_t stack;
	union {
		/* TICK_STOP: the kernel's TICK_DEP_MASK bits that kept the tick, or 0 if it
		 * stopped. */
		uint64_t tick_dependencies;
		uint64_t function; /* FUNCTION, and ENTER of an NMI: a kernel address */
		/* WAIT, STEAL; and PERIOD_END: the period's length if MEASURE_ON was a guess, else
		 * 0. */
		uint64_t runtime_ns;
		uint64_t address; /* FAULT; and SWITCH, ASLEEP: of the futex that the thread waits
				     for */
		struct trace_timer
			timer; /* also GAP_BEGIN of a wake-up, which has only the slack */
		struct {
			uint64_t irq_ns, thread_ns;
		} latencies;
	};
	struct place place; /* SWITCH: of `task` */
	struct trace_task task;
	struct cause_id cause;
};

/* Whether another CPU caused it. At equal times, such an event comes before its effects. */
static inline bool trace_event_is_from_other_cpu(const struct trace_event *event)
{
	return trace_event_traits_of(event->type)->origin == TRACE_ORIGIN_REMOTE &&
	       !event->is_local;
}
