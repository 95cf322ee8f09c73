/*
 * The reader's side of the stacks that the programs take: it empties their ring into the stack
 * table, and tells the programs which threads are watched. It does nothing
 * unless stacks are taken or system calls are traced.
 */
#pragma once

#include "trace/bpf/capture_decode.h"
#include "trace/bpf/object.h"
#include "trace/bpf/ring.h"
#include "trace/bpf/timebase.h"

/* Start from `{ 0 }`. */
struct capture {
	struct capture_decoder decoder;
	const struct thread_set *workload;
	const struct timebase *timebase;
	struct ring_reader ring;
	struct capture_shared *shared; /* NULL if it does nothing */
	uint64_t counted_skipped;
};

/* Call it before the object is loaded. */
void capture_size_maps(struct object *object, const struct trace_request *request);
/* Call it after the load. The request's targets and the timebase must outlive the capture. */
int capture_open(struct capture *capture, const struct object *object,
		 const struct trace_request *request, const struct timebase *timebase,
		 struct error *err);
/* Accepts a zeroed or half-opened capture. */
void capture_close(struct capture *capture);
/* Call it after the CPUs' rings have had their snapshots, so that it finds each stack they name. */
void capture_drain(struct capture *capture);
