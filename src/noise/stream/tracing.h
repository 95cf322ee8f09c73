/* Connects an engine to a source of kernel events. */
#pragma once

#include "noise/stream/delayed_threads.h"
#include "trace/source.h"

/* A sink that pushes each event to its CPU's queue. */
struct trace_sink tracing_sink(struct cpu_queues *queues);
/*
 * A request for the queues' CPUs, with that sink, and for the events that the setup's depth needs.
 * The engine may change it before it opens the source.
 */
struct trace_request tracing_request(const struct noise_setup *setup, struct cpu_queues *queues);
/* Opens a source, and notes in the result which one it is, and what it cannot supply. */
int tracing_open(const struct trace_request *request, struct noise_result *result,
		 struct trace_source **out, struct error *err);

/*
 * For an engine with measuring threads, which find the gaps without a source too. `*out` then stays
 * NULL, which is an error only if a source was forced. With causes, each queue gets its `delayed`,
 * which the engine frees. `probed` is as for delayed_threads_new.
 */
int tracing_open_for_probes(const struct noise_setup *setup, struct cpu_queues *queues,
			    const struct cpuset *probed, struct noise_result *result,
			    struct trace_source **out, struct error *err);
/*
 * At the end of such a run: reports the threads that were delayed on the CPU, and whether it has
 * been offline since host_cpu_generation gave `generation`. Returns 0 or -ENOMEM.
 */
int tracing_finish_probed_cpu(const struct noise_setup *setup, const struct cpu_queue *queue,
			      uint64_t generation, struct noise_result *result);
