/*
 * The tracer engine: the kernel's osnoise threads find the gaps, and the tracer's noise events
 * explain them. Samples and causes go to separate tracefs instances, so that a flood of causes
 * cannot cost a sample.
 */

#include <signal.h>

#include "base/descriptors.h"
#include "noise/engines/osnoise/samples.h"
#include "noise/engines/osnoise/settings.h"
#include "noise/engines/osnoise/threads.h"
#include "noise/stream/tracing.h"
#include "trace/clock.h"

#define RESCAN_NS (50 * NS_PER_MS)
#define GUARD_NS (100 * NS_PER_MS)
/* In a flood the buffers are never empty, but a poll must end for the run to see a signal. */
#define POLL_BUDGET_NS (100 * NS_PER_MS)

struct tracer {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct osnoise_settings settings;
	struct tracefs_instance instance; /* it runs the tracer, and receives the samples */
	struct osnoise_samples samples;
	struct trace_source *source; /* of the causes; NULL if they were not asked for */
	bool threads_run;
	uint64_t rescan_ns, guard_ns; /* when the CPUs and the settings are next checked */
};

static void tracer_close(void *state)
{
	struct tracer *tracer = state;

	if (!tracer)
		return;
	osnoise_samples_close(&tracer->samples);
	osnoise_settings_give_back(&tracer->settings, &tracer->instance);
	trace_source_close(tracer->source);
	free(tracer);
}
DEFINE_AUTO(struct tracer *, tracer_close)

static int open_causes(struct tracer *tracer, struct error *err)
{
	enum noise_depth depth = tracer->setup->options.depth;

	if (depth == NOISE_GAPS) {
		if (cpu_queues_go_untraced(tracer->queues, tracer->result,
					   "causes were not asked for") < 0)
			return error_no_memory(err);
		return 0;
	}

	struct trace_request request = tracing_request(tracer->setup, tracer->queues);
	request.wants = TRACE_WANT_TRACER | (depth == NOISE_CAUSES ? TRACE_WANT_DETAILS : 0);
	request.tracer_offset_ns = tracer->samples.offset_ns;
	return tracing_open(&request, tracer->result, &tracer->source, err);
}

static int tracer_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		       struct noise_result *result, struct error *err)
{
	AUTO(tracer_close) struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer)
		return error_no_memory(err);
	*tracer = (struct tracer){ setup, result, queues };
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

	int rc = osnoise_samples_check(setup, err);
	if (rc == 0)
		rc = osnoise_settings_take(&tracer->settings, &tracer->instance, setup, err);
	if (rc < 0)
		return rc;
	rc = osnoise_samples_open(&tracer->samples, setup, queues, &tracer->instance, err);
	if (rc < 0)
		return rc;
	rc = open_causes(tracer, err);
	if (rc < 0)
		return rc;
	*state = MOVE(tracer);
	return 0;
}

static int start_threads(struct tracer *tracer, struct error *err)
{
	FOR_EACH(cpu, tracer->samples.cpus, tracer->samples.count)
		cpu->due_ns = clock_ns(NOISE_CLOCK);
	tracer->threads_run = true;

	int rc = osnoise_settings_set_cpus(&tracer->settings, &tracer->queues->targets.cpus, err);
	tracer->samples.woken_ns = clock_ns(NOISE_CLOCK);
	if (rc < 0)
		return rc;
	return osnoise_threads_adopt(tracer->setup, tracer->queues, err);
}

static int tracer_unpark(void *state, struct error *err)
{
	struct tracer *tracer = state;
	const struct noise_setup *setup = tracer->setup;

	/* Threads that need no preparation start with the window, so that every sample counts. */
	if (!setup->warms_up && !noise_setup_priority(setup) && !setup->options.loop.cgroup)
		return 0;
	return start_threads(tracer, err);
}

static int tracer_start(void *state, uint64_t duration_ns, struct noise_window *window,
			struct error *err)
{
	struct tracer *tracer = state;

	window->start_ns = clock_ns(NOISE_CLOCK);
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	FOR_EACH(cpu, tracer->samples.cpus, tracer->samples.count)
		cpu->writer.window.start_ns = window->start_ns;
	return tracer->threads_run ? 0 : start_threads(tracer, err);
}

/* The causes of every sample that has been read must be read too, even past the deadline. */
static void read_causes(struct tracer *tracer, uint64_t deadline_ns)
{
	struct trace_drain_limit limit = { osnoise_samples_read_up_to_ns(&tracer->samples),
					   deadline_ns };

	if (tracer->source)
		trace_source_drain(tracer->source, &limit);
}

/* A CPU that goes offline loses its thread, and gets a new one with default settings. */
static void follow_hotplug(struct tracer *tracer)
{
	struct error why;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	struct cpuset missing = { 0 }, online;

	FOR_EACH(cpu, tracer->samples.cpus, tracer->samples.count) {
		struct cpu_queue *queue = cpu->writer.queue;

		if (queue->measurer->pid && kill(queue->measurer->pid, 0) == 0)
			continue;
		if (queue->measurer->pid)
			gap_writer_note_break(&cpu->writer, "it went offline, or lost its thread,",
					      now_ns);
		queue->measurer->pid = queue->measurer->tid = 0;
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

static int tracer_poll(void *state, UNUSED const struct noise_window *window,
		       UNUSED struct error *err)
{
	struct tracer *tracer = state;
	uint64_t start_ns = clock_ns(NOISE_CLOCK);

	osnoise_samples_read(&tracer->samples, start_ns, POLL_BUDGET_NS);
	read_causes(tracer, start_ns + POLL_BUDGET_NS);
	if (tracer->threads_run)
		follow_hotplug(tracer);
	if (clock_ns(NOISE_CLOCK) >= tracer->guard_ns || !tracer->threads_run) {
		tracer->guard_ns = clock_ns(NOISE_CLOCK) + GUARD_NS;
		osnoise_settings_guard(&tracer->settings, &tracer->instance, tracer->result);
	}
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
	osnoise_samples_read_last(&tracer->samples);
	read_causes(tracer, window->end_ns);
	FOR_EACH(cpu, tracer->samples.cpus, tracer->samples.count)
		window->end_ns = MAX(window->end_ns, cpu->writer.written_ns);
	FOR_EACH(cpu, tracer->samples.cpus, tracer->samples.count) {
		gap_writer_off(&cpu->writer, cpu->writer.written_ns);
		gap_writer_progress(&cpu->writer, window->end_ns);
	}
	return rc;
}

static int tracer_check(const struct tracefs *tracefs, const struct task_view *tasks,
			UNUSED const struct noise_options *options, struct error *err)
{
	return osnoise_settings_check(tracefs, tasks, "osnoise", err);
}

const struct noise_engine osnoise_engine = {
	.name = "tracer",
	.tracer = "osnoise",
	.traits = NOISE_TRAIT_KERNEL_TRACER | NOISE_TRAIT_OWN_EVENTS | NOISE_TRAIT_CAN_DISABLE_IRQS,
	.check = tracer_check,
	.open = tracer_open,
	.unpark = tracer_unpark,
	.start = tracer_start,
	.poll = tracer_poll,
	.end = tracer_end,
	.stop = tracer_stop,
	.close = tracer_close,
};
