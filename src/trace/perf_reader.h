/* Turns the records in the CPUs' perf rings into events, and marks where records were lost. */
#pragma once

#include "trace/decode.h"
#include "trace/perf_cgroups.h"
#include "trace/perf_cpu.h"
#include "trace/perf_stacks.h"

struct perf_reader {
	struct trace_sink sink;
	struct trace_decoder decoder;
	int64_t clock_offset_ns;
	struct perf_cgroups *cgroups; /* NULL if samples have no cgroups */
};

/* The reader borrows all three. `cgroups` and `stacks` may be NULL. */
void perf_reader_init(struct perf_reader *reader, const struct perf_cpu_plan *plan,
		      struct perf_cgroups *cgroups, struct perf_stacks *stacks);
/* Reads the ring up to where the kernel was at the start of the call. */
void perf_reader_drain(struct perf_reader *reader, struct perf_cpu *cpu);
/* Marks the time since the CPU's last record as lost. With `goes_on`, the loss has no end. */
void perf_reader_mark_break(struct perf_reader *reader, struct perf_cpu *cpu, bool goes_on);
/* After the last drain, counts a loss that the kernel has not yet reported. */
void perf_reader_finish(struct perf_reader *reader, const struct perf_cpu *cpu);
