/* Turns a kernel trace record into events, in the lanes of the CPUs that it concerns. */
#pragma once

#include "noise/stream/cpu_queue.h"
#include "trace/tracepoints.h"

struct trace_sample {
	int cpu;
	uint64_t time_ns;
	pid_t pid, tid;		 /* of the running thread, in our PID namespace; 0 if not known */
	int64_t clock_offset_ns; /* what to add to a time inside the record */
	struct trace_data data;
};

struct trace_decoder {
	const struct tracepoints *points;
	const struct task_view *tasks;
	struct cpu_queues *queues;
	pid_t our_pid;
	/* Most events carry only a number for the running thread. */
	struct trace_decoder_name {
		pid_t host_tid, pid;
		uint64_t read_ns;
		bool is_kernel; /* for sure */
		char name[TASK_NAME_SIZE];
	} names[256];
};

void trace_decoder_init(struct trace_decoder *decoder, const struct tracepoints *points,
			const struct task_view *tasks, struct cpu_queues *queues);
/* A record of a tracepoint that is not among `points` is passed over. */
void trace_decode(struct trace_decoder *decoder, const struct trace_sample *sample);
