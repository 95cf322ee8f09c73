/* The probe engine: our own loop finds the gaps, and kernel tracepoints explain them. */

#include <math.h>
#include <sys/wait.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "noise/engines/probe/process.h"
#include "noise/engines/probe/reader.h"
#include "noise/stream/delayed_threads.h"
#include "noise/trace/perf_buffers.h"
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
	uint64_t retry_ns;     /* when to look whether its CPU is back; 0 for never */
	uint64_t generation;   /* of its CPU, at the start; see host_cpu_generation */
	uint64_t reads, quiet; /* of its processes that have ended */
};

struct probes {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct trace_clock base;
	struct probe_settings settings;
	struct trace *trace; /* NULL if there is no tracing */
	struct probe *probes;
	size_t count;
	struct cpuset probed; /* less those whose probe has given way */
	uint64_t hotplug_check_ns;
	bool has_quota;
	uint64_t throttled_ns; /* at the start */
};

static int launch(struct probes *all, struct probe *probe, struct error *err)
{
	struct cpu_queue *queue = probe->reader.writer.queue;
	int rc = probe_process_start(&probe->process, all->setup, queue->cpu, &all->settings, err);

	if (rc < 0)
		return rc;
	probe->reader.shared = probe->process.shared;
	probe->reader.tail = probe->reader.gaps = 0;
	queue->measurer = (struct task_ids){
		.pid = probe->process.pid,
		.tid = probe->process.pid,
		.host_tid = all->setup->tasks->in_pid_namespace ? 0 : probe->process.pid,
	};
	return 0;
}

static void set_window(const struct probes *all, struct probe *probe,
		       const struct noise_window *window)
{
	/* The reader ends the run. The loop's own end is later, whatever the rate's error. */
	if (window->end_ns != NOISE_NEVER)
		probe->process.shared->control.stop = trace_clock_ticks(
			&all->base,
			window->end_ns + (window->end_ns - window->start_ns) / 100 + NS_PER_S / 10);
	probe->process.shared->control.start =
		trace_clock_ticks(&all->base, MAX(window->start_ns, all->base.latest.ns));
}

static int probes_unpark(void *state, struct error *err)
{
	struct probes *all = state;

	(void)err;
	FOR_EACH(probe, all->probes, all->count)
		if (probe->process.pid) {
			probe_process_release(&probe->process);
			gap_writer_on(&probe->reader.writer, 0);
		}

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + FIRST_READ_WAIT_NS;
	FOR_EACH(probe, all->probes, all->count)
		while (probe->process.pid && !probe->process.shared->status.alive_at &&
		       clock_ns(NOISE_CLOCK) < deadline_ns)
			sleep_ns(NS_PER_MS);
	return 0;
}

static int open_trace(struct probes *all, struct error *err)
{
	const struct noise_setup *setup = all->setup;
	bool follows_threads = setup->options.depth == NOISE_CAUSES;
	struct error why = { "causes were not asked for" };

	if (setup->options.depth == NOISE_GAPS ||
	    trace_open(&all->trace, setup, all->queues, follows_threads ? TRACEPOINTS_THREADS : 0,
		       all->result, &why) < 0) {
		cpu_queues_go_untraced(all->queues, all->result, why.text);
		return 0;
	}
	if (!follows_threads)
		return 0;
	FOR_EACH(queue, all->queues->queues, all->queues->count) {
		queue->kept_waiting = delayed_threads_new(setup, &all->probed, queue->cpu);
		if (!queue->kept_waiting)
			return error_no_memory(err);
	}
	return 0;
}

static const char *clock_name(const struct probes *all)
{
	if (all->base.uses_counter)
		return COUNTER_NAME;
	return clock_source_read(all->setup->host).needs_system_call ? "syscall" : "vdso";
}

static int probes_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		       struct noise_result *result, struct error *err)
{
	struct probes *all = *state = calloc(1, sizeof(*all));

	if (!all)
		return error_no_memory(err);
	*all = (struct probes){
		.setup = setup, .result = result, .queues = queues, .probed = queues->cpus
	};
	all->probes = calloc(queues->count, sizeof(*all->probes));
	if (!all->probes)
		return error_no_memory(err);
	trace_clock_init(&all->base, trace_clock_counter_is_trusted(setup->host));
	STR_COPY(result->clock, clock_name(all));
	all->settings = (struct probe_settings){
		.uses_counter = all->base.uses_counter,
		.threshold = trace_clock_span(&all->base, setup->options.threshold_ns),
		.checkpoint = trace_clock_span(&all->base, NS_PER_MS),
		.runtime = trace_clock_span(&all->base, setup->options.loop.runtime_ns),
		.sleep_ns = setup->options.loop.period_ns - setup->options.loop.runtime_ns,
	};
	FOR_EACH(queue, queues->queues, queues->count) {
		struct probe *probe = &all->probes[all->count++];

		probe->generation = host_cpu_generation(setup->host, queue->cpu);
		probe->reader.base = &all->base;
		probe->reader.writer = (struct gap_writer){
			.queues = queues,
			.queue = queue,
			.threshold_ns = setup->options.threshold_ns,
		};

		int rc = launch(all, probe, err);
		if (rc == -EXDEV)
			STR_COPY(queue->result->not_measured, err->text);
		else if (rc < 0)
			return rc;
	}
	return open_trace(all, err);
}

static pid_t any_probe(const struct probes *all)
{
	FOR_EACH(probe, all->probes, all->count)
		if (probe->process.pid && all->setup->tasks->has_our_ids)
			return probe->process.pid;
	return 0;
}

static int probes_start(void *state, uint64_t duration_ns, struct noise_window *window,
			struct error *err)
{
	struct probes *all = state;

	(void)err;
	if (all->trace)
		trace_release_reserve(all->trace);
	trace_clock_update(&all->base, trace_clock_sample(&all->base));
	window->start_ns = clock_ns(NOISE_CLOCK) + SETTLE_NS;
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	FOR_EACH(probe, all->probes, all->count)
		if (probe->process.pid)
			set_window(all, probe, window);
	all->has_quota = cgroup_throttled_ns(all->setup->host->root, any_probe(all),
					     &all->throttled_ns) == 0;
	return 0;
}

static void retire(struct probes *all, struct probe *probe)
{
	if (!probe->process.pid)
		return;
	probe->reads += probe->process.shared->status.reads;
	probe->quiet += probe->process.shared->status.quiet;
	probe_process_kill(&probe->process, all->setup);
}

/* Drops what the probe has recorded since the last reading, as that may be another CPU's. */
static void lose(struct probes *all, struct probe *probe, const char *what)
{
	struct gap_writer *writer = &probe->reader.writer;

	gap_writer_note_break(writer, what, writer->said_ns);
	gap_writer_off(writer, writer->said_ns);
	retire(all, probe);
	probe_process_reap(&probe->process, clock_ns(NOISE_CLOCK) + 100 * NS_PER_MS);
}

/* Whether the probe is still there, on its CPU. Notes a pause, as by Ctrl-Z. */
static bool check(struct probes *all, struct probe *probe)
{
	struct probe_reader *reader = &probe->reader;
	int cpu = reader->writer.queue->cpu;
	struct cpuset expected = cpuset_of(cpu), actual = { 0 };
	siginfo_t info = { 0 };

	waitid(P_PID, probe->process.pid, &info, WEXITED | WNOHANG | WNOWAIT);
	if (info.si_pid) {
		lose(all, probe, "its probe was killed");
		return false;
	}
	cpuset_get_affinity(probe->process.pid, &actual);
	if (!cpuset_equal(&actual, &expected)) {
		lose(all, probe, "it went offline, or its probe was moved away,");
		probe->retry_ns = all->base.latest.ns + OFFLINE_RETRY_NS;
		return false;
	}
	waitid(P_PID, probe->process.pid, &info, WSTOPPED | WCONTINUED | WNOHANG);
	if (info.si_pid) {
		if (reader->paused_to_ns != NOISE_NEVER)
			reader->paused_from_ns = reader->writer.said_ns;
		reader->paused_to_ns =
			info.si_code == CLD_CONTINUED ? clock_ns(NOISE_CLOCK) : NOISE_NEVER;
		STR_COPY(reader->writer.queue->result->caveat,
			 "its probe was suspended for a while");
	}
	return true;
}

/* A thread that the look could not see must not be frozen for the rest of the run. */
static void give_way(struct probes *all, struct probe *probe)
{
	const struct noise_setup *setup = all->setup;
	const struct cpu_queue *queue = probe->reader.writer.queue;
	char what[160];

	if (!queue->kept_waiting)
		return;
	delayed_threads_advance(queue->kept_waiting, queue->flushed_ns);
	if (!noise_setup_must_give_way(setup))
		return;

	const struct noise_delayed_thread *waiter =
		delayed_threads_user_thread(queue->kept_waiting);
	if (!waiter)
		return;
	STR_FORMAT(what, "its real-time probe gave way to thread \"%s\", %d,", waiter->name,
		   waiter->ids.tid ?: waiter->ids.host_tid);
	lose(all, probe, what);
	probe->retry_ns = 0;
	cpuset_remove(&all->probed, queue->cpu);
}

static void try_to_return(struct probes *all, struct probe *probe,
			  const struct noise_window *window)
{
	struct gap_writer *writer = &probe->reader.writer;
	struct error ignored;

	if (!probe->retry_ns || all->base.latest.ns < probe->retry_ns)
		return;
	probe->retry_ns = all->base.latest.ns + OFFLINE_RETRY_NS;
	if (!host_is_online_now(all->setup->host, writer->queue->cpu) ||
	    launch(all, probe, &ignored) < 0)
		return;
	if (all->trace)
		trace_follow_hotplug(all->trace);
	set_window(all, probe, window);
	probe_process_release(&probe->process);
	gap_writer_progress(writer, clock_ns(NOISE_CLOCK));
}

static int probes_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct probes *all = state;

	(void)err;
	trace_clock_update(&all->base, trace_clock_sample(&all->base));
	FOR_EACH(probe, all->probes, all->count) {
		struct probe_reader *reader = &probe->reader;
		bool is_over = all->base.latest.ns > window->end_ns;

		reader->writer.window = *window;
		if (probe->process.pid && !is_over)
			give_way(all, probe);
		if (probe->process.pid) {
			/* In this order: what was recorded before a good check is good. */
			struct probe_view view = probe_reader_look(reader);

			if (check(all, probe))
				probe_reader_read(reader, &view);
			if (is_over && reader->paused_to_ns == NOISE_NEVER)
				lose(all, probe, "its probe was suspended");
		} else {
			gap_writer_progress(&reader->writer, all->base.latest.ns);
			if (!is_over && window->start_ns != NOISE_NEVER)
				try_to_return(all, probe, window);
		}
	}
	/* After the probes: the kernel has by now written every event up to their horizons. */
	if (!all->trace)
		return 0;
	trace_drain(all->trace);
	if (all->base.latest.ns >= all->hotplug_check_ns) {
		all->hotplug_check_ns = all->base.latest.ns + HOTPLUG_CHECK_NS;
		trace_follow_hotplug(all->trace);
	}
	return 0;
}

static void end_all(struct probes *all)
{
	FOR_EACH(probe, all->probes, all->count)
		retire(all, probe);

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + NS_PER_S;
	FOR_EACH(probe, all->probes, all->count)
		probe_process_reap(&probe->process, deadline_ns);
}

static int probes_stop(void *state, struct error *err)
{
	struct probes *all = state;
	uint64_t throttled_ns;

	if (all->has_quota &&
	    cgroup_throttled_ns(all->setup->host->root, any_probe(all), &throttled_ns) == 0)
		all->result->throttled_ns =
			MAX(all->result->throttled_ns,
			    throttled_ns - MIN(throttled_ns, all->throttled_ns));
	end_all(all);
	if (all->trace)
		trace_stop(all->trace);
	FOR_EACH(probe, all->probes, all->count) {
		const struct cpu_queue *queue = probe->reader.writer.queue;
		struct noise_cpu *cpu = queue->result;
		double quiet_ns = (double)probe->quiet * all->base.ns_per_tick;

		/* A cpuset may have put the probe back before we saw that it had been moved. */
		if (!cpu->caveat[0] &&
		    host_cpu_generation(all->setup->host, cpu->cpu) != probe->generation)
			STR_COPY(cpu->caveat, "it went offline for a while");
		if (queue->kept_waiting) {
			delayed_threads_advance(queue->kept_waiting, queue->flushed_ns);
			if (delayed_threads_report(queue->kept_waiting, all->result) < 0)
				return error_no_memory(err);
		}
		if (probe->reads)
			cpu->loop.iteration_ns = round(quiet_ns / (double)probe->reads * 100) / 100;
		else if (noise_cpu_set_absent(cpu, "loop_ns", "the loop did not run") < 0)
			return error_no_memory(err);
	}
	return 0;
}

static void probes_close(void *state)
{
	struct probes *all = state;

	if (!all)
		return;
	end_all(all);
	trace_close(all->trace);
	FOR_EACH(queue, all->queues->queues, all->queues->count)
		delayed_threads_free(MOVE(queue->kept_waiting));
	free(all->probes);
	free(all);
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
