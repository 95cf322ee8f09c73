/*
 * The timerlat engine: the kernel's tracer times the wake-ups, and our usual sources explain them.
 * For each wake-up the tracer writes a sample in the interrupt and one in its thread, and with a
 * user thread a third when that has come back.
 */

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/kfile.h"
#include "noise/engines/latency/wakeup_writer.h"
#include "noise/engines/osnoise/settings.h"
#include "noise/engines/osnoise/threads.h"
#include "noise/stream/tracing.h"
#include "trace/clock.h"
#include "trace/tracefs_buffer.h"

#define CHECK_NS (100 * NS_PER_MS)
#define START_UP_NS (50 * NS_PER_MS)
#define USER_FILE "/osnoise/per_cpu/cpu%d/timerlat_fd"

enum context {
	CONTEXT_IRQ,
	CONTEXT_THREAD,
	CONTEXT_USER
};

struct tracer_cpu {
	struct gap_writer writer;
	struct tracefs_buffer *buffer;
	struct measurer_process user; /* with user threads */
	uint64_t due_ns;	      /* the current deadline; NOISE_NEVER if it is not known */
	uint64_t step_ns;	      /* from the deadline before it; 0 until there was one */
	uint64_t irq_ns, thread_ns;   /* of the current wake-up; 0 until they have come */
	uint64_t generation;	      /* see host_cpu_generation */
};

struct tracer {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct osnoise_settings settings;
	struct tracefs_instance instance;
	struct trace_format format;
	struct trace_source *source; /* NULL if there is no tracing */
	struct tracer_cpu *cpus;     /* one for each queue */
	size_t count;
	int64_t offset_ns; /* from the trace clock to ours */
	bool threads_run;
	uint64_t check_ns;
};

static void end_user_threads(struct tracer *tracer)
{
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		measurer_process_kill(&cpu->user, &tracer->setup->housekeeping);

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + NS_PER_S;
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		measurer_process_reap(&cpu->user, deadline_ns);
}

static void tracer_close(void *state)
{
	struct tracer *tracer = state;

	if (!tracer)
		return;
	end_user_threads(tracer);
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		tracefs_buffer_close(cpu->buffer);
	osnoise_settings_give_back(&tracer->settings, &tracer->instance);
	trace_source_close(tracer->source);
	FOR_EACH(queue, tracer->queues->queues, tracer->queues->count)
		delayed_threads_free(MOVE(queue->delayed));
	free(tracer->cpus);
	free(tracer);
}
DEFINE_AUTO(struct tracer *, tracer_close)

static int open_samples(struct tracer *tracer, struct error *err)
{
	static const char *const fields[TRACE_FORMAT_FIELDS] = { "context", "timer_latency" };
	const struct noise_setup *setup = tracer->setup;
	int rc = trace_format_read(setup->tracefs, "ftrace", "timerlat", fields, &tracer->format);

	if (rc < 0)
		return error_system(err, -rc, "cannot read the format of the tracer's samples");
	FOR_EACH(queue, tracer->queues->queues, tracer->queues->count) {
		struct tracer_cpu *cpu = &tracer->cpus[tracer->count++];

		cpu->due_ns = NOISE_NEVER;
		cpu->generation = host_cpu_generation(setup->host, queue->cpu, 0);
		if (wakeup_writer_init(&cpu->writer, tracer->queues, queue,
				       setup->options.sleep.period_ns) < 0)
			return error_no_memory(err);
		rc = tracefs_buffer_open(&cpu->buffer, &tracer->instance, queue->cpu, err);
		if (rc < 0)
			return rc;
	}
	return tracefs_instance_write(&tracer->instance, "1", err, "tracing_on");
}

static int tracer_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		       struct noise_result *result, struct error *err)
{
	AUTO(tracer_close) struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer)
		return error_no_memory(err);
	*tracer = (struct tracer){ setup, result, queues,
				   .offset_ns = trace_clock_namespace_offset_ns() };
	tracer->cpus = calloc(queues->count, sizeof(*tracer->cpus));
	if (!tracer->cpus)
		return error_no_memory(err);
	STR_COPY(result->clock, "mono_raw");
	descriptors_reserve(2 * queues->count);

	int rc = osnoise_settings_take(&tracer->settings, &tracer->instance, setup, err);
	if (rc == 0)
		rc = open_samples(tracer, err);
	if (rc == 0)
		rc = tracing_open_for_probes(setup, queues, &queues->targets.cpus, result,
					     &tracer->source, err);
	if (rc < 0)
		return rc;
	*state = MOVE(tracer);
	return 0;
}

struct user_job {
	const struct tracefs *tracefs;
	int cpu;
};

/* Each read sleeps until the next deadline. The kernel allows it only on the file's own CPU. */
static void run_user_thread(void *context)
{
	const struct user_job *job = context;
	int fd = kfile_open(job->tracefs->dir, O_RDONLY, USER_FILE, job->cpu);
	char byte;

	while (fd >= 0 && read(fd, &byte, 1) >= 0)
		continue;
	_exit(1);
}

static int start_user_threads(struct tracer *tracer, struct error *err)
{
	const struct noise_setup *setup = tracer->setup;

	FOR_EACH(cpu, tracer->cpus, tracer->count) {
		struct user_job job = { setup->tracefs, cpu->writer.queue->cpu };
		struct measurer_place place = noise_setup_place(setup, job.cpu);
		struct measurer_work work = { .run = run_user_thread,
					      .context = &job,
					      .kept_fds = &setup->tracefs->fd,
					      .kept_count = 1 };
		int rc = measurer_process_start(&cpu->user, &place, &work, err);

		if (rc < 0)
			return error_wrap(err, rc, "CPU %d", job.cpu);
		*cpu->writer.queue->measurer =
			(struct task_ids){ cpu->user.pid, cpu->user.pid, cpu->user.pid };
	}
	/* The BPF source learns of the threads as it is drained. */
	if (tracer->source)
		trace_source_drain(tracer->source, NULL);
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		measurer_process_release(&cpu->user);
	return 0;
}

static int tracer_unpark(void *state, struct error *err)
{
	struct tracer *tracer = state;
	int rc = osnoise_settings_set_cpus(&tracer->settings, &tracer->queues->targets.cpus, err);

	tracer->threads_run = true;
	if (rc < 0)
		return rc;
	if (tracer->setup->options.sleep.has_user_threads)
		return start_user_threads(tracer, err);
	return osnoise_threads_adopt(tracer->setup, tracer->queues, err);
}

static int tracer_start(void *state, uint64_t duration_ns, struct noise_window *window,
			UNUSED struct error *err)
{
	struct tracer *tracer = state;

	if (tracer->source) {
		trace_source_start(tracer->source);
		trace_source_drain(tracer->source, NULL);
	}
	window->start_ns = clock_ns(NOISE_CLOCK);
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	/* A thread that cannot even start is late too. */
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		if (cpu->due_ns == NOISE_NEVER)
			cpu->due_ns = window->start_ns + tracer->setup->options.sleep.period_ns +
				      START_UP_NS;
	return 0;
}

static struct tracer_cpu *cpu_of(const struct tracer *tracer, int number)
{
	return &tracer->cpus[cpu_queues_find(tracer->queues, number) - tracer->queues->queues];
}

static void end_wakeup(const struct tracer *tracer, struct tracer_cpu *cpu, uint64_t latency_ns)
{
	struct gap_writer *writer = &cpu->writer;
	uint64_t period_ns = tracer->setup->options.sleep.period_ns;
	uint64_t end_ns = cpu->due_ns + latency_ns;
	/* The gap then has the thread's wait for its start, of which the tracer knows nothing. */
	bool has_started_late = writer->gap_is_open && !cpu->step_ns;

	/* The mark must lie inside the gap, even if the window has cut that. */
	if (wakeup_writer_wants(writer, cpu->due_ns, end_ns) && !has_started_late) {
		uint64_t at_ns = MAX(MIN(end_ns, writer->window.end_ns) - 1, writer->written_ns);

		cpu_queues_push(
			writer->queues, writer->queue,
			&(struct trace_event){ at_ns, TRACE_TRACER_SAMPLE,
					       .latencies = { cpu->irq_ns, cpu->thread_ns } });
	}
	wakeup_writer_add(writer, cpu->due_ns, end_ns);
	cpu->step_ns = (latency_ns / period_ns + 1) * period_ns;
	cpu->due_ns += cpu->step_ns;
	cpu->irq_ns = cpu->thread_ns = 0;
}

/*
 * A sample is stamped some time after its latency was taken, so `latest_ns` is too late by that.
 * Deadlines are regular on a clock that differs from ours by at most 500 parts in a million.
 */
static uint64_t find_deadline(const struct tracer *tracer, const struct tracer_cpu *cpu,
			      uint64_t latest_ns)
{
	uint64_t period_ns = tracer->setup->options.sleep.period_ns;

	if (cpu->due_ns == NOISE_NEVER || !cpu->step_ns || latest_ns > cpu->due_ns + period_ns / 2)
		return latest_ns;
	return MIN(latest_ns, cpu->due_ns + cpu->step_ns / 2000);
}

static void take_record(void *context, int number, uint64_t time_ns, struct trace_data data)
{
	const struct tracer *tracer = context;
	struct tracer_cpu *cpu = cpu_of(tracer, number);

	if (trace_data_id(data) != tracer->format.id)
		return;

	enum context where = trace_data_number(data, &tracer->format.fields[0]);
	uint64_t latency_ns = MAX(trace_data_number(data, &tracer->format.fields[1]), 1);
	bool has_user_thread = tracer->setup->options.sleep.has_user_threads;

	/* The other samples of this wake-up were lost, or came before the recording. */
	if (where != CONTEXT_IRQ && !cpu->irq_ns)
		return;
	if (where == CONTEXT_IRQ) {
		cpu->due_ns = find_deadline(tracer, cpu, time_ns + tracer->offset_ns - latency_ns);
		cpu->irq_ns = latency_ns;
	} else if (where == CONTEXT_THREAD) {
		cpu->thread_ns = latency_ns;
	}
	if (where == (has_user_thread ? CONTEXT_USER : CONTEXT_THREAD))
		end_wakeup(tracer, cpu, latency_ns);
}

static void take_loss(void *context, int number, UNUSED uint64_t time_ns, uint64_t count)
{
	const struct tracer *tracer = context;
	struct tracer_cpu *cpu = cpu_of(tracer, number);
	uint64_t samples = tracer->setup->options.sleep.has_user_threads ? 3 : 2;

	gap_writer_off(&cpu->writer, cpu->writer.written_ns);
	cpu->irq_ns = 0;
	cpu->due_ns = NOISE_NEVER;
	if (cpu->writer.window.start_ns != NOISE_NEVER)
		cpu->writer.queue->result->lost_gaps += (count + samples - 1) / samples;
}

/* A CPU that goes offline loses its thread. It gets a new one only from the kernel. */
static void check_thread(struct tracer *tracer, struct tracer_cpu *cpu, uint64_t now_ns)
{
	struct task_ids *measurer = cpu->writer.queue->measurer;
	struct error ignored;

	if (!measurer->pid) {
		if (!tracer->setup->options.sleep.has_user_threads && now_ns >= tracer->check_ns)
			osnoise_threads_adopt(tracer->setup, tracer->queues, &ignored);
		return;
	}

	enum measurer_health health = MEASURER_DIED;
	if (cpu->user.pid)
		health = measurer_process_check(&cpu->user);
	else if (kill(measurer->pid, 0) == 0)
		health = MEASURER_RUNS;
	if (health == MEASURER_RUNS)
		return;
	gap_writer_note_break(&cpu->writer, "it went offline, or its thread was stopped or ended,",
			      cpu->writer.written_ns);
	gap_writer_off(&cpu->writer, cpu->writer.written_ns);
	measurer_process_kill(&cpu->user, &tracer->setup->housekeeping);
	*measurer = (struct task_ids){ 0 };
	cpu->irq_ns = 0;
	cpu->due_ns = NOISE_NEVER;
}

static int tracer_poll(void *state, const struct noise_window *window, UNUSED struct error *err)
{
	struct tracer *tracer = state;
	const struct tracefs_buffer_visitor visitor = { take_record, take_loss, tracer };
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	FOR_EACH(cpu, tracer->cpus, tracer->count) {
		cpu->writer.window = *window;
		check_thread(tracer, cpu, now_ns);
		while (tracefs_buffer_read_page(cpu->buffer, &visitor))
			if (tracefs_buffer_read_up_to_ns(cpu->buffer) + tracer->offset_ns > now_ns)
				break;
		wakeup_writer_wait(&cpu->writer,
				   cpu->writer.queue->measurer->pid ? cpu->due_ns : NOISE_NEVER,
				   now_ns);
	}
	if (tracer->source)
		trace_source_drain(tracer->source, NULL);
	if (now_ns < tracer->check_ns)
		return 0;
	tracer->check_ns = now_ns + CHECK_NS;
	osnoise_settings_guard(&tracer->settings, &tracer->instance, tracer->result);
	if (tracer->source)
		trace_source_follow_hotplug(tracer->source);
	return 0;
}

static int tracer_stop(void *state, struct error *err)
{
	struct tracer *tracer = state;
	int rc = 0;

	end_user_threads(tracer);
	if (tracer->threads_run) {
		struct osnoise_rescue *rescue = osnoise_rescue_begin(tracer->setup->tasks, false);

		rc = osnoise_settings_set_cpus(&tracer->settings, &(struct cpuset){ 0 }, err);
		osnoise_rescue_end(rescue);
	}
	if (tracer->source)
		trace_source_stop(tracer->source);
	FOR_EACH(cpu, tracer->cpus, tracer->count)
		if (tracing_finish_probed_cpu(tracer->setup, cpu->writer.queue, cpu->generation,
					      tracer->result) < 0)
			return error_no_memory(err);
	return rc;
}

static int tracer_check(const struct tracefs *tracefs, const struct task_view *tasks,
			const struct noise_options *options, struct error *err)
{
	int rc = osnoise_settings_check(tracefs, tasks, "timerlat", err);

	if (rc == 0 && options->sleep.has_user_threads &&
	    !kfile_exists(tracefs->dir, "/osnoise/per_cpu"))
		return error_set(
			err, ENOTSUP,
			"this kernel's timerlat tracer has no user threads, which came with "
			"Linux 6.5");
	if (rc == 0 && options->sleep.is_aligned)
		return error_set(err, ENOTSUP, "only the probe can align the CPUs' wake-ups");
	return rc;
}

const struct noise_engine timerlat_engine = {
	.name = "timerlat",
	.tracer = "timerlat",
	.traits = NOISE_TRAIT_SLEEPS | NOISE_TRAIT_KERNEL_TRACER,
	.check = tracer_check,
	.open = tracer_open,
	.unpark = tracer_unpark,
	.start = tracer_start,
	.poll = tracer_poll,
	.stop = tracer_stop,
	.close = tracer_close,
};
