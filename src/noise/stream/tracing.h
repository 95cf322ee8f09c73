/* Connects an engine to a source of kernel events. */
#pragma once

#include "noise/stream/engine.h"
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
