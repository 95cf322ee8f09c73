/* The kernel tracepoints that explain gaps: which of them this kernel has, and their layouts. */
#pragma once

#include "trace/format.h"
#include "trace/source.h"
#include "trace/tracefs_instance.h"

/* What a tracepoint records. Its row names the fields, in the order of these comments. */
enum tracepoint_role {
	ROLE_SWITCH,	/* prev_comm, prev_state, next_comm, next_pid, prev_prio */
	ROLE_WAKING,	/* target_cpu, pid */
	ROLE_WAKEUP,	/* target_cpu, pid, comm, prio */
	ROLE_MIGRATE,	/* dest_cpu, pid, comm, prio, orig_cpu */
	ROLE_FORK,	/* clone_flags, pid */
	ROLE_VECTOR,	/* the entry of an interrupt that has a tracepoint of its own */
	ROLE_DEVICE,	/* irq, name */
	ROLE_SOFTIRQ,	/* vec */
	ROLE_NAMED_IPI, /* reason */
	ROLE_EXIT,
	ROLE_NMI,	  /* handler, delta_ns; written when the handler has returned */
	ROLE_FUNCTION,	  /* function, and for an hrtimer its address; none for the TLB flush */
	ROLE_TIMER_START, /* hrtimer, softexpires, expires */
	ROLE_IPI_TO_CPU,  /* cpu, callback */
	ROLE_IPI_TO_MASK, /* mask, callback or reason */
	/* The osnoise tracer writes each of these when the handler or thread has ended. */
	ROLE_NMI_NOISE,	    /* start */
	ROLE_IRQ_NOISE,	    /* start, vector, desc */
	ROLE_SOFTIRQ_NOISE, /* start, vector */
	ROLE_THREAD_NOISE,  /* start, pid, comm */
};

struct tracepoint_row {
	const char *system, *name;
	enum tracepoint_role role;
	const char *fields[TRACE_FORMAT_FIELDS];
	enum cause_kind kind;
	enum trace_ipi_channel channel;
	enum trace_function_scope scope;
	bool has_no_exit, is_required;
	bool is_for_threads; /* it is in TRACE_WANT_THREADS, whatever its role */
	const char *filter;
	const char *unless; /* an earlier tracepoint that makes this one redundant */
};

struct tracepoint {
	const struct tracepoint_row *row;
	struct trace_format format;
	char label[32]; /* a vector's name */
};

struct tracepoints {
	struct tracepoint *points;
	size_t count;
	struct trace_string {
		uint64_t address;
		char text[CAUSE_NAME_SIZE];
	} * strings; /* the kernel's constant strings, to which records point */
	size_t string_count;
};

/*
 * Reads the layouts of the tracepoints that `wants` (of enum trace_want) calls for. Those that this
 * kernel lacks are left out, unless they are required.
 */
int tracepoints_load(const struct tracefs *tracefs, unsigned wants, struct tracepoints *out,
		     struct error *err);
void tracepoints_free(struct tracepoints *points);

/* Whether the CPU that acts writes the record, and not the CPU that is disturbed. */
bool tracepoint_is_remote(const struct tracepoint *point);
/* Whether the names of wakers and senders are all that is lost without it. */
bool tracepoint_only_names(const struct tracepoint *point);
/* Appends a filter that keeps the records whose `field` is one of `cpus`, and perhaps more. */
void tracepoint_filter(const struct tracepoint *point, const char *field, const struct cpuset *cpus,
		       struct buf *filter);
/* Enables the tracepoints in an instance, with filters for the records that concern `cpus`. */
int tracepoints_enable(const struct tracepoints *points, const struct tracefs_instance *instance,
		       const struct cpuset *cpus, struct error *err);

/* The row of the tracepoint of that name, or NULL. */
const struct tracepoint_row *tracepoints_find(const char *name);
/* The class of events that calls for the tracepoint. */
enum trace_want tracepoint_want(const struct tracepoint_row *row);
/* The row of the x86 vector of that name, or NULL. */
const struct tracepoint_row *tracepoints_vector(const char *name);
/* The constant string at a kernel address, or "". */
const char *tracepoints_string(const struct tracepoints *points, uint64_t address);
