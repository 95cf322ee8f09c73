/* Reads the osnoise tracer's samples and periods, and writes them to the queues as gaps. */
#pragma once

#include "noise/stream/gap_writer.h"
#include "trace/tracefs_buffer.h"

struct osnoise_samples_cpu {
	struct gap_writer writer;
	struct tracefs_buffer *buffer;
	uint64_t due_ns; /* the earliest time at which the current period can have begun */
	uint64_t waits, waited_ns; /* the long waits for the CPU before a period */
};

struct osnoise_samples {
	const struct noise_setup *setup;
	struct cpu_queues *queues;
	struct trace_format sample_format, period_format;
	struct osnoise_samples_cpu *cpus; /* one for each queue */
	size_t count;
	/* From the trace clock to ours. It is fixed for the run, so that no length is changed. */
	int64_t offset_ns;
	uint64_t woken_ns; /* the engine sets this when it has woken all of the tracer's threads */
};

/* Fails if this kernel lacks the events that are read here. It changes nothing. */
int osnoise_samples_check(const struct noise_setup *setup, struct error *err);
/* Starts recording in `instance`, which must have the tracer on. */
int osnoise_samples_open(struct osnoise_samples *out, const struct noise_setup *setup,
			 struct cpu_queues *queues, const struct tracefs_instance *instance,
			 struct error *err);
/* Accepts a zeroed one. */
void osnoise_samples_close(struct osnoise_samples *samples);

/* Each CPU gets its share of the time budget, and at least a page. The rest stays for later. */
void osnoise_samples_read(struct osnoise_samples *samples, uint64_t start_ns, uint64_t budget_ns);
/* Reads all that is left, once the tracer's threads have been stopped. */
void osnoise_samples_read_last(struct osnoise_samples *samples);
/* The time of the latest record that has been read on any CPU, on NOISE_CLOCK. */
uint64_t osnoise_samples_read_up_to_ns(const struct osnoise_samples *samples);
