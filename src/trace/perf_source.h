/*
 * Records the tracepoints in per-CPU perf rings. Unlike a tracefs instance, these need no work on
 * a CPU that may never yield, cannot clash with another run, and end with the process however it
 * dies.
 */
#pragma once

#include "noise/stream/engine.h"
#include "trace/tracepoints.h"

struct perf_source;

/*
 * Switching tracepoints on interrupts every CPU, so this belongs before the measured time. `more`
 * adds sets of tracepoints to those of the setup's depth. If the lanes' events are diverted, the
 * gaps themselves come from the trace, and it fails unless every CPU's wake-ups can be seen.
 * What a limit has cost is written to the result's `trace_limit`.
 */
int perf_source_open(struct perf_source **out, const struct noise_setup *setup,
		     struct cpu_queues *queues, unsigned more, struct noise_result *result,
		     struct error *err);
/* Gives back the descriptors that it has kept from all else that a run opens. */
void perf_source_start(struct perf_source *source);
/* See `wake_fd` of an engine. */
int perf_source_wake_fd(struct perf_source *source);
/* Moves what the rings hold to the lanes. */
void perf_source_drain(struct perf_source *source);
/*
 * A CPU's events end when it goes offline, however briefly. This opens them again for each CPU that
 * has come online since the last call, marks the loss, and returns the CPUs that have come or gone.
 * Where that fails, the loss has no end.
 */
struct cpuset perf_source_follow_hotplug(struct perf_source *source);
/* Stops recording, and takes the last count of lost events. */
void perf_source_stop(struct perf_source *source);
/* The kernel takes some 45 ms to release each tracepoint. Accepts NULL. */
void perf_source_close(struct perf_source *source);
