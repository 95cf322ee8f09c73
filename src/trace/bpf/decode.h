/* Turns the programs' records into events. */
#pragma once

#include "trace/bpf/capture_decode.h"
#include "trace/bpf/timebase.h"
#include "trace/tracepoints.h"

struct bpf_decoder {
	const struct trace_request *request;
	const struct timebase *timebase;
	struct capture_decoder *capture;
	pid_t our_pid;
	const struct tracepoint_row *vectors[RECORD_VECTOR_COUNT];
};

/* What the decoder remembers of one CPU. Start with only `number` set. */
struct bpf_decoder_cpu {
	int number;
	bool knows_task;
	struct record_task task; /* the running thread, which an exit's record leaves out */
};

/* The arguments must outlive the decoder. */
void bpf_decoder_init(struct bpf_decoder *decoder, const struct trace_request *request,
		      const struct timebase *timebase, struct capture_decoder *capture);
/* Hands the record's events to the sink. */
void bpf_decode(const struct bpf_decoder *decoder, struct bpf_decoder_cpu *cpu,
		const struct record_head *record, size_t size);
/* Hands a cgroup's path to the sink, unless the cgroup lies too deep for its record. */
void bpf_decode_cgroup(const struct bpf_decoder *decoder, const struct record_cgroup *record);
