/* The tracer writes a sample for each gap, and a record at the end of each period. */

#include "noise/engines/osnoise/samples.h"

#include "trace/clock.h"

/* The tracer sees nothing until its thread gets the CPU. A longer wait for that is reported. */
#define WAIT_LIMIT_NS (20 * NS_PER_MS)

static int load_formats(struct osnoise_samples *samples, struct error *err)
{
	const struct tracefs *tracefs = samples->setup->tracefs;
	static const char *const sample[TRACE_FORMAT_FIELDS] = { "start", "duration" };
	static const char *const period[TRACE_FORMAT_FIELDS] = { "runtime" };
	int rc = trace_format_read(tracefs, "osnoise", "sample_threshold", sample,
				   &samples->sample_format);

	if (rc == 0)
		rc = trace_format_read(tracefs, "ftrace", "osnoise", period,
				       &samples->period_format);
	if (rc < 0)
		return error_system(err, -rc, "cannot read the formats of the tracer's events");
	return 0;
}

int osnoise_samples_check(const struct noise_setup *setup, struct error *err)
{
	return load_formats(&(struct osnoise_samples){ setup }, err);
}

static int open_buffers(struct osnoise_samples *samples, const struct tracefs_instance *instance,
			struct error *err)
{
	samples->cpus = calloc(samples->queues->count, sizeof(*samples->cpus));
	if (!samples->cpus)
		return error_no_memory(err);
	FOR_EACH(queue, samples->queues->queues, samples->queues->count) {
		struct osnoise_samples_cpu *cpu = &samples->cpus[samples->count++];

		cpu->writer = (struct gap_writer){
			.queues = samples->queues,
			.queue = queue,
			.threshold_ns = samples->setup->options.threshold_ns,
			.window = { NOISE_NEVER, NOISE_NEVER },
		};

		int rc = tracefs_buffer_open(&cpu->buffer, instance, queue->cpu, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int find_offset(struct osnoise_samples *samples, struct error *err)
{
	uint64_t narrowest_ns = UINT64_MAX;

	for (int i = 0; i < 3; i++) {
		uint64_t before_ns = clock_ns(NOISE_CLOCK);
		uint64_t trace_ns = tracefs_buffer_now_ns(samples->cpus->buffer);
		uint64_t after_ns = clock_ns(NOISE_CLOCK);

		if (!trace_ns)
			return error_set(err, EIO, "cannot read the trace clock");
		/* Erring late keeps a thread's first sample from seeming older than its start. */
		if (after_ns - before_ns < narrowest_ns) {
			narrowest_ns = after_ns - before_ns;
			samples->offset_ns = (int64_t)(after_ns - trace_ns);
		}
	}
	return 0;
}

static int start_recording(struct osnoise_samples *samples, const struct tracefs_instance *instance,
			   struct error *err)
{
	int rc = load_formats(samples, err);

	if (rc < 0)
		return rc;
	rc = tracefs_instance_enable(instance, "osnoise", "sample_threshold", "", err);
	if (rc < 0)
		return rc;
	rc = open_buffers(samples, instance, err);
	if (rc < 0)
		return rc;
	rc = tracefs_instance_write(instance, "1", err, "tracing_on");
	if (rc < 0)
		return rc;
	return find_offset(samples, err);
}

int osnoise_samples_open(struct osnoise_samples *out, const struct noise_setup *setup,
			 struct cpu_queues *queues, const struct tracefs_instance *instance,
			 struct error *err)
{
	struct osnoise_samples samples = { setup, queues };

	assert(queues->count > 0);

	int rc = start_recording(&samples, instance, err);
	if (rc < 0) {
		osnoise_samples_close(&samples);
		return rc;
	}
	*out = samples;
	return 0;
}

void osnoise_samples_close(struct osnoise_samples *samples)
{
	FOR_EACH(cpu, samples->cpus, samples->count)
		tracefs_buffer_close(cpu->buffer);
	free(samples->cpus);
	*samples = (struct osnoise_samples){ 0 };
}

static struct osnoise_samples_cpu *cpu_of(const struct osnoise_samples *samples, int number)
{
	return &samples->cpus[cpu_queues_find(samples->queues, number) - samples->queues->queues];
}

/* The thread got its CPU for a period at `until_ns`. */
static void note_wait(const struct osnoise_samples *samples, struct osnoise_samples_cpu *cpu,
		      uint64_t until_ns)
{
	uint64_t from_ns = MAX(MAX(cpu->due_ns, samples->woken_ns), cpu->writer.window.start_ns);
	uint64_t wait_ns = until_ns - MIN(until_ns, from_ns);
	struct noise_cpu *result = cpu->writer.queue->result;

	result->loop.blind_ns = MAX(result->loop.blind_ns, wait_ns);
	if (wait_ns <= WAIT_LIMIT_NS || (result->caveat[0] && !cpu->waits))
		return;
	cpu->waits++;
	cpu->waited_ns += wait_ns;
	STR_FORMAT(
		result->caveat,
		"the tracer saw nothing while it waited for the CPU before %ju of its periods, %s "
		"in all and %s at the longest",
		(uintmax_t)cpu->waits, duration_label(cpu->waited_ns).text,
		duration_label(result->loop.blind_ns).text);
}

static void take_period(const struct osnoise_samples *samples, struct osnoise_samples_cpu *cpu,
			uint64_t end_ns, uint64_t runtime_ns)
{
	const struct noise_loop_options *loop = &samples->setup->options.loop;
	uint64_t start_ns = end_ns - MIN(end_ns, runtime_ns);

	note_wait(samples, cpu, start_ns);
	gap_writer_on(&cpu->writer, start_ns);
	gap_writer_period_end(&cpu->writer, end_ns, runtime_ns);
	gap_writer_off(&cpu->writer, end_ns);
	gap_writer_progress(&cpu->writer, end_ns);
	cpu->due_ns = end_ns + loop->period_ns - loop->runtime_ns;
}

/* Either record shows that the thread was running, so the kernel has written all earlier causes. */
static void take_record(void *context, int number, uint64_t time_ns, struct trace_data data)
{
	struct osnoise_samples *samples = context;
	struct osnoise_samples_cpu *cpu = cpu_of(samples, number);
	const struct trace_format *sample = &samples->sample_format;

	if (trace_data_id(data) == sample->id) {
		uint64_t start_ns =
			trace_data_number(data, &sample->fields[0]) + samples->offset_ns;
		uint64_t end_ns = start_ns + trace_data_number(data, &sample->fields[1]);

		cpu->writer.queue->measurer->host_tid =
			(pid_t)trace_data_number(data, &sample->pid);
		gap_writer_on(&cpu->writer, MIN(cpu->due_ns, start_ns));
		gap_writer_gap(&cpu->writer, start_ns, end_ns);
		gap_writer_progress(&cpu->writer, end_ns);
	} else if (trace_data_id(data) == samples->period_format.id) {
		take_period(samples, cpu, time_ns + samples->offset_ns,
			    trace_data_number(data, &samples->period_format.fields[0]) * NS_PER_US);
	}
}

static void take_loss(void *context, int number, uint64_t time_ns, uint64_t count)
{
	struct osnoise_samples *samples = context;
	struct osnoise_samples_cpu *cpu = cpu_of(samples, number);

	gap_writer_off(&cpu->writer, cpu->writer.written_ns);
	cpu->due_ns = time_ns + samples->offset_ns;
	if (cpu->due_ns > cpu->writer.window.start_ns)
		cpu->writer.queue->result->lost_gaps += count;
}

void osnoise_samples_read(struct osnoise_samples *samples, uint64_t start_ns, uint64_t budget_ns)
{
	const struct tracefs_buffer_visitor visitor = { take_record, take_loss, samples };

	for (size_t i = 0; i < samples->count; i++) {
		uint64_t end_ns = start_ns + budget_ns * (i + 1) / samples->count;

		while (tracefs_buffer_read_page(samples->cpus[i].buffer, &visitor))
			if (clock_ns(NOISE_CLOCK) >= end_ns)
				break;
	}
}

void osnoise_samples_read_last(struct osnoise_samples *samples)
{
	const struct tracefs_buffer_visitor visitor = { take_record, take_loss, samples };
	uint64_t stopped_ns = tracefs_buffer_now_ns(samples->cpus->buffer);

	/* A later record can only come from threads that another program has started. */
	FOR_EACH(cpu, samples->cpus, samples->count)
		while (tracefs_buffer_read_page(cpu->buffer, &visitor))
			if (stopped_ns &&
			    tracefs_buffer_read_up_to_ns(cpu->buffer) > stopped_ns + NS_PER_MS)
				break;
}

uint64_t osnoise_samples_read_up_to_ns(const struct osnoise_samples *samples)
{
	uint64_t latest_ns = 0;

	FOR_EACH(cpu, samples->cpus, samples->count)
		latest_ns = MAX(latest_ns, tracefs_buffer_read_up_to_ns(cpu->buffer));
	return latest_ns ? latest_ns + samples->offset_ns : 0;
}
