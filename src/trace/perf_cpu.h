/* One CPU's perf events, and the ring that they share. */
#pragma once

#include "perf/ring.h"
#include "trace/budget.h"
#include "trace/tracepoints.h"

#define PERF_CPU_FAULT_EVENTS 3

/* What is the same for all CPUs. */
struct perf_cpu_plan {
	struct trace_request request;
	struct tracepoints points;
	struct trace_demand demand;
	struct trace_budget budget;
	bool has_cgroups; /* samples have a cgroup's id, and each new cgroup has a record */
	int epoll_fd;	  /* of all rings; -1 unless they wake the reader */
};

struct perf_cpu {
	const struct perf_cpu_plan *plan;
	int cpu;
	bool is_target;	      /* if not, the CPU is traced only for what it does to the targets */
	uint64_t sample_type; /* the layout of every record in its ring */
	int *fds;	      /* the first owns the ring */
	size_t fd_count;
	struct perf_ring ring;
	uint64_t fault_ids[PERF_CPU_FAULT_EVENTS];
	uint64_t generation; /* see host_cpu_generation */

	/* These belong to trace/perf_reader.h. */
	uint64_t last_ns;    /* of the last record */
	bool was_full;	     /* the ring has been full, so records may have been lost */
	bool has_loss_count; /* the kernel has reported a number of lost records */
};

/* A CPU with nothing open. */
struct perf_cpu perf_cpu_of(const struct perf_cpu_plan *plan, int number);
size_t perf_cpu_descriptors_needed(const struct perf_cpu *cpu, enum trace_remote_level remote);
size_t perf_cpu_watermark(const struct perf_cpu *cpu);

/* The three steps that start the recording. Each returns 0 or a negated errno. */
int perf_cpu_open_events(struct perf_cpu *cpu);
int perf_cpu_map_ring(struct perf_cpu *cpu);
int perf_cpu_enable(struct perf_cpu *cpu);
/* Replaces the events and the ring, whose records are dropped. */
int perf_cpu_reopen(struct perf_cpu *cpu);
void perf_cpu_disable(const struct perf_cpu *cpu);
/* It is slow if these are the last events of their tracepoints; see trace/release.h. */
void perf_cpu_close(struct perf_cpu *cpu);

/* Whether `id` is that of an event of page faults, and if so of which. */
bool perf_cpu_is_fault(const struct perf_cpu *cpu, uint64_t id, enum trace_event_type *type);
