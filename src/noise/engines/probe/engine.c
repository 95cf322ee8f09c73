/* The probe engine: our own loop finds the gaps, and kernel tracepoints explain them. */

#include <math.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "noise/engines/probe/process.h"
#include "noise/engines/probe/reader.h"
#include "noise/stream/tracing.h"
#include "trace/clock_source.h"

/* A probe that has not had its CPU by then starts the run in a gap. */
#define FIRST_READ_WAIT_NS (100 * NS_PER_MS)
/* Lets the CPUs finish with the interrupts of our own set-up. */
#define SETTLE_NS (2 * NS_PER_MS)
#define OFFLINE_RETRY_NS (100 * NS_PER_MS)
#define HOTPLUG_CHECK_NS (500 * NS_PER_MS)

struct probe {
	struct probe_process process;
	struct probe_reader reader;
	uint64_t retry_ns;     /* when to check whether its CPU is back; 0 for never */
	uint64_t generation;   /* of its CPU, at the start; see host_cpu_generation */
	uint64_t reads, quiet; /* of its processes that have ended */
};

struct probes {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct trace_clock trace_clock;
	struct probe_settings settings;
	struct trace_source *source; /* NULL if there is no tracing */
	struct probe *list;
	size_t count;
	struct cpuset probed; /* without the CPUs whose probe has yielded to a program */
	uint64_t hotplug_check_ns;
	bool has_quota;
	uint64_t throttled_ns; /* at the start */
};

static int launch(struct probes *probes, struct probe *probe, struct error *err)
{
	struct cpu_queue *queue = probe->reader.writer.queue;
	int rc = probe_process_start(&probe->process, probes->setup, queue->cpu, &probes->settings,
				     err);

	if (rc < 0)
		return rc;
	probe->reader.shared = probe->process.shared;
	probe->reader.tail = probe->reader.gaps = 0;
	*queue->measurer = (struct task_ids){
		.pid = probe->process.measurer.pid,
		.tid = probe->process.measurer.pid,
		.host_tid =
			probes->setup->tasks->in_pid_namespace ? 0 : probe->process.measurer.pid,
	};
	return 0;
}

static void set_window(const struct probes *probes, struct probe *probe,
		       const struct noise_window *window)
{
	/*
	 * The reader ends the run. The loop's own end is only a fallback, so it comes later by more
	 * than any error in the counter's rate.
	 */
	if (window->end_ns != NOISE_NEVER)
		probe->process.shared->control.stop = trace_clock_ticks(
			&probes->trace_clock,
			window->end_ns + (window->end_ns - window->start_ns) / 100 + NS_PER_S / 10);
	probe->process.shared->control.start = trace_clock_ticks(
		&probes->trace_clock, MAX(window->start_ns, probes->trace_clock.latest.ns));
}

static void wait_for_first_read(const struct probe_process *process, uint64_t deadline_ns)
{
	while (!process->shared->status.alive_at && clock_ns(NOISE_CLOCK) < deadline_ns)
		sleep_ns(NS_PER_MS);
}

static int probes_unpark(void *state, UNUSED struct error *err)
{
	struct probes *probes = state;

	FOR_EACH(probe, probes->list, probes->count)
		if (probe->process.measurer.pid) {
			measurer_process_release(&probe->process.measurer);
			gap_writer_on(&probe->reader.writer, 0);
		}

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + FIRST_READ_WAIT_NS;
	FOR_EACH(probe, probes->list, probes->count)
		if (probe->process.measurer.pid)
			wait_for_first_read(&probe->process, deadline_ns);
	return 0;
}

/* Kills the probe's process, and keeps its counts. */
static void retire(struct probes *probes, struct probe *probe)
{
	if (!probe->process.measurer.pid)
		return;
	probe->reads += probe->process.shared->status.reads;
	probe->quiet += probe->process.shared->status.quiet;
	measurer_process_kill(&probe->process.measurer, &probes->setup->housekeeping);
}

static void end_all(struct probes *probes)
{
	FOR_EACH(probe, probes->list, probes->count)
		retire(probes, probe);

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + NS_PER_S;
	FOR_EACH(probe, probes->list, probes->count)
		probe_process_reap(&probe->process, deadline_ns);
}

static void probes_close(void *state)
{
	struct probes *probes = state;

	if (!probes)
		return;
	end_all(probes);
	trace_source_close(probes->source);
	FOR_EACH(queue, probes->queues->queues, probes->queues->count)
		delayed_threads_free(MOVE(queue->delayed));
	free(probes->list);
	free(probes);
}
DEFINE_AUTO(struct probes *, probes_close)

static const char *clock_name(const struct probes *probes)
{
	if (probes->trace_clock.uses_counter)
		return COUNTER_NAME;
	return clock_source_read(probes->setup->host).needs_system_call ? "syscall" : "vdso";
}

static int probes_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		       struct noise_result *result, struct error *err)
{
	AUTO(probes_close) struct probes *probes = calloc(1, sizeof(*probes));

	if (!probes)
		return error_no_memory(err);
	*probes = (struct probes){
		.setup = setup, .result = result, .queues = queues, .probed = queues->targets.cpus
	};
	probes->list = calloc(queues->count, sizeof(*probes->list));
	if (!probes->list)
		return error_no_memory(err);
	trace_clock_init(&probes->trace_clock, trace_clock_counter_is_trusted(setup->host));
	STR_COPY(result->clock, clock_name(probes));
	probes->settings = (struct probe_settings){
		.uses_counter = probes->trace_clock.uses_counter,
		.threshold = trace_clock_span(&probes->trace_clock, setup->options.threshold_ns),
		.checkpoint = trace_clock_span(&probes->trace_clock, NS_PER_MS),
		.runtime = trace_clock_span(&probes->trace_clock, setup->options.loop.runtime_ns),
		.sleep_ns = setup->options.loop.period_ns - setup->options.loop.runtime_ns,
	};
	FOR_EACH(queue, queues->queues, queues->count) {
		struct probe *probe = &probes->list[probes->count++];

		probe->generation = host_cpu_generation(setup->host, queue->cpu, 0);
		probe->reader.trace_clock = &probes->trace_clock;
		probe->reader.writer = (struct gap_writer){
			.queues = queues,
			.queue = queue,
			.threshold_ns = setup->options.threshold_ns,
		};

		int rc = launch(probes, probe, err);
		if (rc == -EXDEV)
			STR_COPY(queue->result->not_measured, err->text);
		else if (rc < 0)
			return rc;
	}

	int rc = tracing_open_for_probes(setup, queues, &probes->probed, result, &probes->source,
					 err);
	if (rc < 0)
		return rc;
	*state = MOVE(probes);
	return 0;
}

static pid_t any_probe(const struct probes *probes)
{
	FOR_EACH(probe, probes->list, probes->count)
		if (probe->process.measurer.pid && probes->setup->tasks->has_our_ids)
			return probe->process.measurer.pid;
	return 0;
}

static int probes_start(void *state, uint64_t duration_ns, struct noise_window *window,
			struct error *err)
{
	struct probes *probes = state;

	(void)err;
	if (probes->source)
		trace_source_start(probes->source);
	trace_clock_update(&probes->trace_clock, trace_clock_sample(&probes->trace_clock));
	window->start_ns = clock_ns(NOISE_CLOCK) + SETTLE_NS;
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	FOR_EACH(probe, probes->list, probes->count)
		if (probe->process.measurer.pid)
			set_window(probes, probe, window);
	probes->has_quota = cgroup_throttled_ns(probes->setup->host->root, any_probe(probes),
						&probes->throttled_ns) == 0;
	return 0;
}

/* Ends a probe early. Its unread records are dropped, as they may come from another CPU. */
static void abandon(struct probes *probes, struct probe *probe, const char *what)
{
	struct gap_writer *writer = &probe->reader.writer;

	gap_writer_note_break(writer, what, writer->written_ns);
	gap_writer_off(writer, writer->written_ns);
	retire(probes, probe);
	probe_process_reap(&probe->process, clock_ns(NOISE_CLOCK) + 100 * NS_PER_MS);
}

/* Whether the probe is still alive and on its CPU. Also notes a suspension, as by Ctrl-Z. */
static bool check_probe(struct probes *probes, struct probe *probe)
{
	struct probe_reader *reader = &probe->reader;
	enum measurer_health health = measurer_process_check(&probe->process.measurer);

	if (health == MEASURER_DIED) {
		abandon(probes, probe, "its probe was killed");
		return false;
	}
	if (health == MEASURER_MOVED) {
		abandon(probes, probe, "it went offline, or its probe was moved away,");
		probe->retry_ns = probes->trace_clock.latest.ns + OFFLINE_RETRY_NS;
		return false;
	}
	if (health != MEASURER_RUNS) {
		if (reader->paused_to_ns != NOISE_NEVER)
			reader->paused_from_ns = reader->writer.written_ns;
		reader->paused_to_ns =
			health == MEASURER_CONTINUED ? clock_ns(NOISE_CLOCK) : NOISE_NEVER;
		STR_COPY(reader->writer.queue->result->caveat,
			 "its probe was suspended for a while");
	}
	return true;
}

/* The occupancy check can miss a thread. A real-time probe must not starve it for the whole run. */
static void yield_if_needed(struct probes *probes, struct probe *probe)
{
	const struct noise_setup *setup = probes->setup;
	const struct cpu_queue *queue = probe->reader.writer.queue;
	char what[160];

	if (!queue->delayed)
		return;
	delayed_threads_advance(queue->delayed, queue->flushed_ns);
	if (!noise_setup_must_give_way(setup))
		return;

	const struct noise_delayed_thread *waiter = delayed_threads_user_thread(queue->delayed);
	if (!waiter)
		return;
	STR_FORMAT(what, "its real-time probe gave way to thread \"%s\", %d,", waiter->name,
		   task_shown_tid(&waiter->ids));
	abandon(probes, probe, what);
	probe->retry_ns = 0;
	cpuset_remove(&probes->probed, queue->cpu);
}

static void try_to_restart(struct probes *probes, struct probe *probe,
			   const struct noise_window *window)
{
	struct gap_writer *writer = &probe->reader.writer;
	struct error ignored;

	if (!probe->retry_ns || probes->trace_clock.latest.ns < probe->retry_ns)
		return;
	probe->retry_ns = probes->trace_clock.latest.ns + OFFLINE_RETRY_NS;
	if (!host_is_online_now(probes->setup->host, writer->queue->cpu) ||
	    launch(probes, probe, &ignored) < 0)
		return;
	if (probes->source)
		trace_source_follow_hotplug(probes->source);
	set_window(probes, probe, window);
	measurer_process_release(&probe->process.measurer);
	gap_writer_progress(writer, clock_ns(NOISE_CLOCK));
}

static int probes_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct probes *probes = state;

	(void)err;
	trace_clock_update(&probes->trace_clock, trace_clock_sample(&probes->trace_clock));
	FOR_EACH(probe, probes->list, probes->count) {
		struct probe_reader *reader = &probe->reader;
		bool is_over = probes->trace_clock.latest.ns > window->end_ns;

		reader->writer.window = *window;
		if (probe->process.measurer.pid && !is_over)
			yield_if_needed(probes, probe);
		if (probe->process.measurer.pid) {
			/* Peek first: only what was recorded before a good check can be trusted. */
			struct probe_view view = probe_reader_peek(reader);

			if (check_probe(probes, probe))
				probe_reader_read(reader, &view);
			if (is_over && reader->paused_to_ns == NOISE_NEVER)
				abandon(probes, probe, "its probe was suspended");
		} else {
			gap_writer_progress(&reader->writer, probes->trace_clock.latest.ns);
			if (!is_over && window->start_ns != NOISE_NEVER)
				try_to_restart(probes, probe, window);
		}
	}
	if (!probes->source)
		return 0;
	/* This comes after the probes, so the kernel has written every event up to their
	 * watermarks. */
	trace_source_drain(probes->source, NULL);
	if (probes->trace_clock.latest.ns >= probes->hotplug_check_ns) {
		probes->hotplug_check_ns = probes->trace_clock.latest.ns + HOTPLUG_CHECK_NS;
		trace_source_follow_hotplug(probes->source);
	}
	return 0;
}

static int probes_stop(void *state, struct error *err)
{
	struct probes *probes = state;
	uint64_t throttled_ns;

	if (probes->has_quota &&
	    cgroup_throttled_ns(probes->setup->host->root, any_probe(probes), &throttled_ns) == 0)
		probes->result->throttled_ns =
			MAX(probes->result->throttled_ns,
			    throttled_ns - MIN(throttled_ns, probes->throttled_ns));
	end_all(probes);
	if (probes->source)
		trace_source_stop(probes->source);
	FOR_EACH(probe, probes->list, probes->count) {
		const struct cpu_queue *queue = probe->reader.writer.queue;
		struct noise_cpu *cpu = queue->result;
		double quiet_ns = (double)probe->quiet * probes->trace_clock.ns_per_tick;

		if (tracing_finish_probed_cpu(probes->setup, queue, probe->generation,
					      probes->result) < 0)
			return error_no_memory(err);
		if (probe->reads)
			cpu->loop.iteration_ns = round(quiet_ns / (double)probe->reads * 100) / 100;
		else if (noise_cpu_set_absent(cpu, "loop_ns", "the loop did not run") < 0)
			return error_no_memory(err);
	}
	return 0;
}

const struct noise_engine probe_engine = {
	.name = "probe",
	.traits = NOISE_TRAIT_OWN_LOOP,
	.open = probes_open,
	.unpark = probes_unpark,
	.start = probes_start,
	.poll = probes_poll,
	.stop = probes_stop,
	.close = probes_close,
};
