/*
 * The tracer engine: the kernel's osnoise threads find the gaps, and its noise events explain
 * them. Samples and causes go to an instance each, so that a flood of causes costs no sample, and
 * a count of lost records in the first is a count of lost samples.
 */

#include <fcntl.h>
#include <signal.h>

#include "base/descriptors.h"
#include "base/kfile.h"
#include "noise/engines/osnoise/settings.h"
#include "noise/engines/osnoise/threads.h"
#include "noise/stream/gap_writer.h"
#include "perf/event.h"
#include "trace/clock.h"
#include "trace/decode.h"
#include "trace/tracefs_buffer.h"

#define RESCAN_NS (50 * NS_PER_MS)
/* The tracer is blind until its thread gets the CPU. A longer wait for that is reported. */
#define WAIT_LIMIT_NS (20 * NS_PER_MS)
#define GUARD_NS (100 * NS_PER_MS)
/* In a flood the rings are never empty, and the run's end and signals are seen between polls. */
#define POLL_BUDGET_NS (100 * NS_PER_MS)

struct tracer_cpu {
	struct gap_writer writer;
	struct tracefs_buffer *samples;
	uint64_t due_ns;	   /* the earliest that the present period can have begun */
	uint64_t waits, waited_ns; /* those over the limit */
};

struct tracer {
	const struct noise_setup *setup;
	struct cpu_queues *queues;
	struct osnoise_settings settings;
	struct tracefs_instance samples, causes;
	struct trace_format sample_format, period_format;
	struct tracepoints points;
	struct trace_decoder decoder;
	struct tracer_cpu *cpus; /* one for each lane */
	struct cause_ring {
		struct tracefs_buffer *ring;
	} * cause_rings;
	size_t cause_ring_count;
	/* From the trace clock to ours. It is fixed for the run, so that no length is changed. */
	int64_t offset_ns;
	bool threads_run;
	uint64_t woken_ns; /* by when they had all been woken */
	uint64_t rescan_ns, guard_ns;
	struct noise_result *result;
};

static struct tracer_cpu *cpu_of(const struct tracer *tracer, const struct cpu_queue *queue)
{
	return &tracer->cpus[queue - tracer->queues->queues];
}

static int load_formats(struct tracer *tracer, struct error *err)
{
	const struct tracefs *tracefs = tracer->setup->tracefs;
	static const char *const sample[TRACE_FORMAT_FIELDS] = { "start", "duration" };
	static const char *const period[TRACE_FORMAT_FIELDS] = { "runtime" };
	int rc = trace_format_read(tracefs, "osnoise", "sample_threshold", sample,
				   &tracer->sample_format);

	if (rc == 0)
		rc = trace_format_read(tracefs, "ftrace", "osnoise", period,
				       &tracer->period_format);
	return rc < 0 ? error_system(err, -rc, "cannot read the formats of the tracer's events")
		      : 0;
}

static int open_samples(struct tracer *tracer, struct error *err)
{
	int rc = tracefs_instance_write(&tracer->samples, "osnoise", err, "current_tracer");

	if (rc == 0)
		rc = tracefs_instance_enable(&tracer->samples, "osnoise", "sample_threshold", "",
					     err);
	FOR_EACH(queue, tracer->queues->queues, tracer->queues->count) {
		struct tracer_cpu *cpu = cpu_of(tracer, queue);

		cpu->writer =
			(struct gap_writer){ .queues = tracer->queues,
					     .queue = queue,
					     .threshold_ns = tracer->setup->options.threshold_ns,
					     .window = { NOISE_NEVER, NOISE_NEVER } };
		if (rc == 0)
			rc = tracefs_buffer_open(&cpu->samples, &tracer->samples, queue->cpu, err);
	}
	return rc < 0 ? rc : tracefs_instance_write(&tracer->samples, "1", err, "tracing_on");
}

static int open_causes(struct tracer *tracer, struct error *err)
{
	const struct noise_setup *setup = tracer->setup;
	bool with_details = setup->options.depth == NOISE_CAUSES;
	int rc = tracepoints_load(setup->tracefs,
				  TRACE_WANT_TRACER | (with_details ? TRACE_WANT_DETAILS : 0),
				  &tracer->points, err);

	if (rc == 0)
		rc = tracefs_instance_create(&tracer->causes, setup->tracefs, "causes", err);
	if (rc == 0)
		rc = tracepoints_enable(&tracer->points, &tracer->causes, &tracer->queues->cpus,
					err);
	CPUSET_FOR_EACH(cpu, with_details ? &setup->host->online : &tracer->queues->cpus) {
		if (rc < 0)
			return rc;

		struct cause_ring *slot = ARRAY_PUSH(tracer->cause_rings, tracer->cause_ring_count);
		rc = slot ? tracefs_buffer_open(&slot->ring, &tracer->causes, cpu, err)
			  : error_no_memory(err);
	}
	trace_decoder_init(&tracer->decoder, &tracer->points, setup->tasks, tracer->queues);
	return rc < 0 ? rc : tracefs_instance_write(&tracer->causes, "1", err, "tracing_on");
}

static int find_offset(struct tracer *tracer, struct error *err)
{
	uint64_t narrowest_ns = UINT64_MAX;

	for (int i = 0; i < 3; i++) {
		uint64_t before_ns = clock_ns(NOISE_CLOCK);
		uint64_t trace_ns = tracefs_buffer_now_ns(tracer->cpus->samples);
		uint64_t after_ns = clock_ns(NOISE_CLOCK);

		if (!trace_ns)
			return error_set(err, EIO, "cannot read the trace clock");
		/* Erring late keeps a thread's first sample from seeming older than its start. */
		if (after_ns - before_ns < narrowest_ns) {
			narrowest_ns = after_ns - before_ns;
			tracer->offset_ns = (int64_t)(after_ns - trace_ns);
		}
	}
	return 0;
}

static int start_threads(struct tracer *tracer, struct error *err)
{
	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		cpu->due_ns = clock_ns(NOISE_CLOCK);
	tracer->threads_run = true;

	int rc = osnoise_settings_set_cpus(&tracer->settings, &tracer->queues->cpus, err);
	tracer->woken_ns = clock_ns(NOISE_CLOCK);
	return rc < 0 ? rc : osnoise_threads_adopt(tracer->setup, tracer->queues, err);
}

static int tracer_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		       struct noise_result *result, struct error *err)
{
	struct tracer *tracer = *state = calloc(1, sizeof(*tracer));

	if (!tracer || !(tracer->cpus = calloc(queues->count, sizeof(*tracer->cpus))))
		return error_no_memory(err);
	tracer->setup = setup;
	tracer->queues = queues;
	tracer->result = result;
	if (setup->options.threshold_ns % NS_PER_US ||
	    setup->options.threshold_ns / NS_PER_US > NOISE_MAX_THRESHOLD_US)
		return error_set(err, EINVAL, "-T: the tracer takes whole microseconds, up to %d",
				 NOISE_MAX_THRESHOLD_US);
	STR_COPY(result->clock, "local");
	FOR_EACH(queue, queues->queues, queues->count)
		if (noise_cpu_set_absent(queue->result, "loop_ns",
					 "the tracer does not count its reads") < 0)
			return error_no_memory(err);
	descriptors_reserve(2 * (size_t)cpuset_count(&setup->host->online));

	int rc = osnoise_settings_lock(&tracer->settings, setup->tracefs, err);
	if (rc == 0)
		rc = load_formats(tracer, err);
	if (rc == 0)
		rc = tracefs_instance_create(&tracer->samples, setup->tracefs,
					     OSNOISE_INSTANCE_ROLE, err);
	if (rc == 0)
		rc = osnoise_settings_apply(&tracer->settings, setup, err);
	if (rc == 0)
		rc = open_samples(tracer, err);
	if (rc == 0 && setup->options.depth == NOISE_GAPS)
		cpu_queues_go_untraced(queues, result, "causes were not asked for");
	else if (rc == 0)
		rc = open_causes(tracer, err);
	return rc < 0 ? rc : find_offset(tracer, err);
}

static int tracer_unpark(void *state, struct error *err)
{
	struct tracer *tracer = state;
	const struct noise_setup *setup = tracer->setup;

	/* Otherwise they start with the window, and every sample that the kernel takes counts. */
	return setup->warms_up || noise_setup_priority(setup) || setup->options.loop.cgroup
		       ? start_threads(tracer, err)
		       : 0;
}

static int tracer_start(void *state, uint64_t duration_ns, struct noise_window *window,
			struct error *err)
{
	struct tracer *tracer = state;

	window->start_ns = clock_ns(NOISE_CLOCK);
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		cpu->writer.window.start_ns = window->start_ns;
	return tracer->threads_run ? 0 : start_threads(tracer, err);
}

static void note_wait(const struct tracer *tracer, struct tracer_cpu *cpu, uint64_t until_ns)
{
	uint64_t from_ns = MAX(MAX(cpu->due_ns, tracer->woken_ns), cpu->writer.window.start_ns);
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

static void take_period(const struct tracer *tracer, struct tracer_cpu *cpu, uint64_t end_ns,
			uint64_t runtime_ns)
{
	const struct noise_setup *setup = tracer->setup;
	uint64_t start_ns = end_ns - MIN(end_ns, runtime_ns);

	note_wait(tracer, cpu, start_ns);
	gap_writer_on(&cpu->writer, start_ns);
	gap_writer_period_end(&cpu->writer, end_ns, runtime_ns);
	gap_writer_off(&cpu->writer, end_ns);
	gap_writer_progress(&cpu->writer, end_ns);
	cpu->due_ns = end_ns + setup->options.loop.period_ns - setup->options.loop.runtime_ns;
}

/* Either record shows that the thread was running, so all that disturbed it before is written. */
static void take_sample_record(void *context, int number, uint64_t time_ns, struct trace_data data)
{
	struct tracer *tracer = context;
	struct cpu_queue *queue = cpu_queues_find(tracer->queues, number);
	struct tracer_cpu *cpu = cpu_of(tracer, queue);
	const struct trace_format *sample = &tracer->sample_format;

	if (trace_data_id(data) == sample->id) {
		uint64_t start_ns = trace_data_number(data, &sample->fields[0]) + tracer->offset_ns;
		uint64_t end_ns = start_ns + trace_data_number(data, &sample->fields[1]);

		queue->measurer.host_tid = (pid_t)trace_data_number(data, &sample->pid);
		gap_writer_on(&cpu->writer, MIN(cpu->due_ns, start_ns));
		gap_writer_gap(&cpu->writer, start_ns, end_ns);
		gap_writer_progress(&cpu->writer, end_ns);
	} else if (trace_data_id(data) == tracer->period_format.id) {
		take_period(tracer, cpu, time_ns + tracer->offset_ns,
			    trace_data_number(data, &tracer->period_format.fields[0]) * NS_PER_US);
	}
}

static void lose_samples(void *context, int number, uint64_t time_ns, uint64_t count)
{
	struct tracer *tracer = context;
	struct tracer_cpu *cpu = cpu_of(tracer, cpu_queues_find(tracer->queues, number));

	gap_writer_off(&cpu->writer, cpu->writer.written_ns);
	cpu->due_ns = time_ns + tracer->offset_ns;
	if (cpu->due_ns > cpu->writer.window.start_ns)
		cpu->writer.queue->result->lost_gaps += count;
}

static void take_cause(void *context, int cpu, uint64_t time_ns, struct trace_data data)
{
	struct tracer *tracer = context;

	trace_decode(&tracer->decoder, &(struct trace_sample){
					       .cpu = cpu,
					       .time_ns = time_ns + tracer->offset_ns,
					       .clock_offset_ns = tracer->offset_ns,
					       .data = data,
				       });
}

/* A lost event may have told of something that began as early as all that is still waiting. */
static void lose_causes(void *context, int cpu, uint64_t time_ns, uint64_t count)
{
	struct tracer *tracer = context;
	struct cpu_queue *queue = cpu_queues_find(tracer->queues, cpu);

	if (!queue)
		return;
	queue->result->lost_events += count;
	cpu_queues_mark(tracer->queues, queue, TRACE_LOST_BEGIN, 0);
	cpu_queues_mark(tracer->queues, queue, TRACE_LOST_END, time_ns + tracer->offset_ns);
}

/* Each CPU gets its share of the budget, and at least a page. The rest waits for the next poll. */
static void read_samples(struct tracer *tracer, uint64_t start_ns)
{
	const struct tracefs_buffer_visitor visitor = { take_sample_record, lose_samples, tracer };
	size_t count = tracer->queues->count;

	for (size_t i = 0; i < count; i++) {
		uint64_t end_ns = start_ns + POLL_BUDGET_NS * (i + 1) / count;

		while (tracefs_buffer_read_page(tracer->cpus[i].samples, &visitor))
			if (clock_ns(NOISE_CLOCK) >= end_ns)
				break;
	}
}

/* Whatever time it takes, the causes of every sample that has been read must be read too. */
static void read_causes(struct tracer *tracer, uint64_t end_ns)
{
	const struct tracefs_buffer_visitor visitor = { take_cause, lose_causes, tracer };
	uint64_t needed_ns = 0;

	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		needed_ns = MAX(needed_ns, tracefs_buffer_read_up_to_ns(cpu->samples));
	FOR_EACH(slot, tracer->cause_rings, tracer->cause_ring_count)
		while (tracefs_buffer_read_page(slot->ring, &visitor))
			if (tracefs_buffer_read_up_to_ns(slot->ring) > needed_ns &&
			    clock_ns(NOISE_CLOCK) >= end_ns)
				break;
}

/* The threads have been stopped, so only another program's could write anything later. */
static void read_last_samples(struct tracer *tracer)
{
	const struct tracefs_buffer_visitor visitor = { take_sample_record, lose_samples, tracer };
	uint64_t stopped_ns = tracefs_buffer_now_ns(tracer->cpus->samples);

	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		while (tracefs_buffer_read_page(cpu->samples, &visitor))
			if (stopped_ns &&
			    tracefs_buffer_read_up_to_ns(cpu->samples) > stopped_ns + NS_PER_MS)
				break;
}

/* A CPU that goes offline loses its thread, and gets a new one with default settings. */
static void follow_hotplug(struct tracer *tracer)
{
	struct error why;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	struct cpuset missing = { 0 }, online;

	FOR_EACH(cpu, tracer->cpus, tracer->queues->count) {
		struct cpu_queue *queue = cpu->writer.queue;

		if (queue->measurer.pid && kill(queue->measurer.pid, 0) == 0)
			continue;
		if (queue->measurer.pid)
			gap_writer_note_break(&cpu->writer, "it went offline, or lost its thread,",
					      now_ns);
		queue->measurer.pid = queue->measurer.tid = 0;
		cpu->due_ns = now_ns;
		cpuset_add(&missing, queue->cpu);
	}
	if (cpuset_is_empty(&missing) || now_ns < tracer->rescan_ns)
		return;
	tracer->rescan_ns = now_ns + RESCAN_NS;
	online = host_online_now(tracer->setup->host);
	if (!cpuset_overlaps(&missing, &online) ||
	    osnoise_threads_adopt(tracer->setup, tracer->queues, &why) == 0)
		return;
	CPUSET_FOR_EACH(cpu, &missing)
		STR_FORMAT(cpu_queues_find(tracer->queues, cpu)->result->caveat,
			   "it went offline, and its new thread has the default settings (%.180s)",
			   why.text);
}

/* rtla and scripts know nothing of our lock. Their stop limits switch our recording off too. */
static void guard_settings(struct tracer *tracer)
{
	int64_t is_on = 0;

	tracer->guard_ns = clock_ns(NOISE_CLOCK) + GUARD_NS;
	kfile_number(tracer->samples.dir, &is_on, "/tracing_on");
	if (!is_on || !osnoise_settings_are_intact(&tracer->settings))
		STR_COPY(tracer->result->abort_reason,
			 "another program changed the osnoise tracer's settings or stopped it, so "
			 "samples may be missing");
}

static int tracer_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct tracer *tracer = state;
	uint64_t start_ns = clock_ns(NOISE_CLOCK);

	(void)window;
	(void)err;
	read_samples(tracer, start_ns);
	read_causes(tracer, start_ns + POLL_BUDGET_NS);
	if (tracer->threads_run)
		follow_hotplug(tracer);
	if (clock_ns(NOISE_CLOCK) >= tracer->guard_ns || !tracer->threads_run)
		guard_settings(tracer);
	return 0;
}

static int tracer_stop(void *state, struct error *err)
{
	struct tracer *tracer = state;

	if (!tracer->threads_run)
		return 0;

	struct osnoise_rescue *rescue = osnoise_rescue_begin(tracer->setup->tasks, false);
	int rc = osnoise_settings_set_cpus(&tracer->settings, &(struct cpuset){ 0 }, err);
	osnoise_rescue_end(rescue);
	tracer->threads_run = false;
	return rc;
}

/* A thread that is stopped still reports its unfinished period. The window ends after that. */
static int tracer_end(void *state, struct noise_window *window, struct error *err)
{
	struct tracer *tracer = state;
	int rc = tracer_stop(tracer, err);

	window->end_ns = clock_ns(NOISE_CLOCK);
	read_last_samples(tracer);
	read_causes(tracer, window->end_ns);
	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		window->end_ns = MAX(window->end_ns, cpu->writer.written_ns);
	FOR_EACH(cpu, tracer->cpus, tracer->queues->count) {
		gap_writer_off(&cpu->writer, cpu->writer.written_ns);
		gap_writer_progress(&cpu->writer, window->end_ns);
	}
	return rc;
}

static void tracer_close(void *state)
{
	struct tracer *tracer = state;
	struct error ignored;

	if (!tracer)
		return;
	FOR_EACH(cpu, tracer->cpus, tracer->queues->count)
		tracefs_buffer_close(cpu->samples);
	FOR_EACH(slot, tracer->cause_rings, tracer->cause_ring_count)
		tracefs_buffer_close(slot->ring);
	if (tracer->samples.exists)
		tracefs_instance_write(&tracer->samples, "nop", &ignored, "current_tracer");
	tracefs_instance_destroy(&tracer->causes);
	if (osnoise_settings_restore(&tracer->settings))
		tracefs_instance_destroy(&tracer->samples);
	else
		tracefs_instance_abandon(&tracer->samples);
	tracepoints_free(&tracer->points);
	free(tracer->cause_rings);
	free(tracer->cpus);
	free(tracer);
}

static int tracer_check(const struct tracefs *tracefs, const struct task_view *tasks,
			struct error *err)
{
	AUTO_BUF struct buf tracers = { 0 };
	int rc = kfile_read(tracefs->dir, &tracers, "/available_tracers");

	if (rc < 0)
		return error_system(err, -rc, "cannot list the kernel's tracers");
	if (!str_has_word(buf_str(&tracers), "osnoise"))
		return error_set(err, ENOTSUP, "this kernel has no osnoise tracer");
	if (tasks->in_pid_namespace || !tasks->has_our_ids)
		return error_set(
			err, ENOTSUP,
			"the osnoise tracer's threads cannot be reached from a PID namespace");

	AUTO_CLOSE int fd = kfile_open(tracefs->dir, O_WRONLY, "/osnoise/cpus");
	return fd < 0 ? error_system(err, -fd, "may not drive the osnoise tracer") : 0;
}

const struct noise_engine osnoise_engine = {
	.name = "tracer",
	.traits = NOISE_TRAIT_KERNEL_TRACER | NOISE_TRAIT_CAN_DISABLE_IRQS,
	.check = tracer_check,
	.open = tracer_open,
	.unpark = tracer_unpark,
	.start = tracer_start,
	.poll = tracer_poll,
	.end = tracer_end,
	.stop = tracer_stop,
	.close = tracer_close,
};
