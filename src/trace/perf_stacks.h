/*
 * The stacks that perf can take cheaply. perf cannot wait to see whether a run is long, so a stack
 * at each switch would cost more than all other tracing. Instead, each measured CPU has a second
 * event for the timer interrupt, whose filter leaves out the idle thread and the measured ones. It
 * has a ring of its own, so that stacks never take the room of events.
 */
#pragma once

#include "trace/perf_cpu.h"

struct perf_stacks;

/*
 * The plan must outlive the result. Returns NULL if no stacks can be taken. Either way, `note` gets
 * which stacks are missing, and why.
 */
struct perf_stacks *perf_stacks_open(const struct perf_cpu_plan *plan, char *note, size_t size);
/* Accepts NULL. It is quick while the plan's own events are open. */
void perf_stacks_close(struct perf_stacks *stacks);

/* A sink that passes each event on to the plan's, and adds a TRACE_SAMPLE for each stack. */
struct trace_sink perf_stacks_sink(struct perf_stacks *stacks);
/* A filter cannot be changed, so call this only once the workload's threads are known. */
void perf_stacks_start(struct perf_stacks *stacks);
/* For a measured CPU that has come back online. */
void perf_stacks_reopen(struct perf_stacks *stacks, int number);
void perf_stacks_stop(struct perf_stacks *stacks);
