/*
 * Completes an event and hands it to the sink. A source fills in what its record says, and these
 * functions add what follows from that, so that every source's events mean the same.
 */
#pragma once

#include "trace/tracepoints.h"

struct trace_draft {
	const struct trace_sink *sink;
	const struct task_view *tasks;
	const struct trace_targets *targets;
	pid_t our_pid;
	/* Sets `event.task.name` and `is_kernel`, if they are needed. NULL if they come filled in.
	 */
	void (*name_task)(struct trace_draft *draft);

	int cpu;		     /* the one that wrote the record */
	struct trace_target *target; /* of that CPU, or NULL; trace_draft_identify sets it */
	bool is_kernel;		     /* the running thread is a kernel thread */
	struct trace_event event;
};

/* Call it first, once the running thread's ids are in `event.task`. */
void trace_draft_identify(struct trace_draft *draft);

/* Emits the event as it is. */
void trace_draft_emit(struct trace_draft *draft, enum trace_event_type type, int cpu);
/* Emits an event that concerns the CPU that wrote the record, if that is a target. */
void trace_draft_emit_local(struct trace_draft *draft, enum trace_event_type type);
/* Emits an event that is aimed at `cpu`, if that is a target. `event.in_interrupt` must be set. */
void trace_draft_emit_remote(struct trace_draft *draft, enum trace_event_type type, int64_t cpu);

/* `event.cause` must have the next thread's ids and name. */
void trace_draft_emit_switch(struct trace_draft *draft);
void trace_draft_emit_migration(struct trace_draft *draft, int64_t from_cpu, int64_t to_cpu);
/* These four emit a handler's entry. */
void trace_draft_emit_vector(struct trace_draft *draft, const struct tracepoint_row *row,
			     const char *name);
void trace_draft_emit_device(struct trace_draft *draft, int irq, const char *name,
			     bool ipis_are_named);
void trace_draft_emit_softirq(struct trace_draft *draft, uint64_t vector);
void trace_draft_emit_named_ipi(struct trace_draft *draft, const char *reason);
/* Emits the entry and the exit of an NMI whose handler has just returned. */
void trace_draft_emit_nmi(struct trace_draft *draft, uint64_t handler, uint64_t length_ns);

/* The cause for the softirq of that number. */
struct cause_id trace_draft_softirq(uint64_t vector);
/* The channel of an IPI that Arm describes with these words. */
enum trace_ipi_channel trace_draft_channel_of(const char *reason);
