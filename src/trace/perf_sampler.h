/* One CPU's event that takes a stack at a timer interrupt, and the layout of its records. */
#pragma once

#include "perf/ring.h"
#include "trace/perf_record.h"
#include "trace/tracepoints.h"

struct perf_sampler {
	int fd; /* -1 if it is closed */
	struct perf_ring ring;
};

/* The tracepoint for the timer interrupt, or NULL if stacks cannot be taken on this machine. */
const struct tracepoint *perf_sampler_find_tick(const struct tracepoints *points);
/* Whether the event is the entry of that interrupt. */
bool perf_sampler_is_tick(const struct trace_event *event);

/* Opens a disabled event. On failure, the sampler is closed. */
int perf_sampler_open(struct perf_sampler *sampler, const struct tracepoint *tick, int cpu,
		      size_t ring_bytes);
/* Starts sampling softirqs, and all threads but the idle one, the probes and `workload`. */
int perf_sampler_enable(const struct perf_sampler *sampler, const struct thread_set *workload);
/* While it is paused, the kernel counts samples as lost. This does not interrupt the CPU. */
void perf_sampler_pause(const struct perf_sampler *sampler, bool is_paused);
void perf_sampler_close(struct perf_sampler *sampler);

/* Parses a sample or a loss. False for any other record. */
bool perf_sampler_parse(const struct perf_event_header *header, struct perf_record *out);
/* Fills in the frames and registers, which then point into the record. */
void perf_sampler_read_stack(const struct perf_record *record, struct stack_table_sample *out);
