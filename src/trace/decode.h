/* Turns the records of kernel tracepoints into events, for the sources that read such records. */
#pragma once

#include "trace/tracepoints.h"

/* One record, with what its buffer knows about it. */
struct trace_sample {
	int cpu;
	uint64_t time_ns;
	pid_t pid, tid;		 /* of the running thread, in our PID namespace; 0 if not known */
	int64_t clock_offset_ns; /* what to add to a time inside the record */
	struct trace_data data;
	uint64_t cgroup_id; /* of the running thread; 0 if not known */
};

struct trace_decoder {
	const struct tracepoints *points;
	const struct task_view *tasks;
	const struct trace_targets *targets;
	struct trace_sink sink;
	pid_t our_pid;
	bool wants_timers;
	int64_t namespace_offset_ns; /* see trace_clock_namespace_offset_ns */
	/* A cache of thread names, as most records carry only the running thread's number. */
	struct trace_decoder_name {
		pid_t host_tid, pid;
		uint64_t read_ns;
		bool is_kernel; /* false if that is not known */
		char name[TASK_NAME_SIZE];
	} names[256];
};

/* The decoder takes the tasks, the targets and the sink from the request. */
void trace_decoder_init(struct trace_decoder *decoder, const struct tracepoints *points,
			const struct trace_request *request);
/* Hands the record's events to the sink. A tracepoint that is not among `points` is ignored. */
void trace_decode(struct trace_decoder *decoder, const struct trace_sample *sample);
