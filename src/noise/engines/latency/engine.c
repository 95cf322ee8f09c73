/* The latency engine: our own threads sleep on timers, and each of their wake-ups is a gap. */

#include <string.h>

#include "noise/engines/latency/wakeup_writer.h"
#include "noise/measurers/sleeper_set.h"
#include "noise/stream/delayed_threads.h"
#include "noise/stream/tracing.h"
#include "trace/clock.h"

#define OFFLINE_RETRY_NS (100 * NS_PER_MS)
#define HOTPLUG_CHECK_NS (500 * NS_PER_MS)
/* Lets the CPUs finish with the interrupts of our own set-up. */
#define SETTLE_NS (2 * NS_PER_MS)

struct probe {
	struct sleeper *sleeper;
	struct gap_writer writer;
	bool is_read;	     /* its sleeper is alive, and on its CPU */
	uint64_t tail;	     /* the next sample of its ring */
	uint64_t woken_ns;   /* the end of the latest wake-up that was read */
	uint64_t resumed_ns; /* a wake-up with an earlier deadline was held up by a suspension */
	uint64_t retry_ns;   /* when to check whether its CPU is back; 0 for never */
	uint64_t generation; /* of its CPU, at the start; see host_cpu_generation */
};

struct latency {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct sleeper_set own;	     /* empty if the caller has lent its sleepers */
	struct trace_source *source; /* NULL if there is no tracing */
	struct probe *probes;
	size_t count;
	bool is_released;
	uint64_t hotplug_check_ns;
};

static void latency_close(void *state)
{
	struct latency *latency = state;

	if (!latency)
		return;
	sleeper_set_end(&latency->own, &latency->setup->housekeeping);
	sleeper_set_free(&latency->own);
	trace_source_close(latency->source);
	FOR_EACH(queue, latency->queues->queues, latency->queues->count)
		delayed_threads_free(MOVE(queue->delayed));
	free(latency->probes);
	free(latency);
}
DEFINE_AUTO(struct latency *, latency_close)

static void adopt(const struct latency *latency, struct probe *probe)
{
	pid_t pid = probe->sleeper->pid;

	*probe->writer.queue->measurer =
		(struct task_ids){ .pid = pid,
				   .tid = pid,
				   .host_tid = latency->setup->tasks->in_pid_namespace ? 0 : pid };
	probe->is_read = true;
	probe->tail = probe->resumed_ns = 0;
}

static int launch(struct latency *latency, struct probe *probe, struct error *err)
{
	const struct noise_sleep_options *options = &latency->setup->options.sleep;
	struct measurer_place place = noise_setup_place(latency->setup, probe->writer.queue->cpu);
	struct sleeper_settings settings = SLEEPER_SETTINGS;

	settings.interval_ns = options->period_ns;
	settings.offset_ns = options->offset_ns * (probe - latency->probes);
	settings.is_traced = true;

	int rc = sleeper_set_start(&latency->own, probe->sleeper, &place, &settings, false, err);
	if (rc == 0)
		adopt(latency, probe);
	return rc;
}

static int add_probe(struct latency *latency, struct cpu_queue *queue, struct error *err)
{
	const struct noise_sleep_options *options = &latency->setup->options.sleep;
	struct probe *probe = &latency->probes[latency->count];

	probe->generation = host_cpu_generation(latency->setup->host, queue->cpu, 0);
	if (wakeup_writer_init(&probe->writer, latency->queues, queue, options->period_ns) < 0)
		return error_no_memory(err);
	if (options->lent) {
		FOR_EACH(sleeper, options->lent->sleepers, options->lent->count)
			if (sleeper->cpu == queue->cpu)
				probe->sleeper = sleeper;
		assert(probe->sleeper);
		queue->result->latency.period_ns = probe->sleeper->shared->settings.interval_ns;
		adopt(latency, probe);
		latency->count++;
		return 0;
	}
	probe->sleeper = &latency->own.sleepers[latency->count++];

	int rc = launch(latency, probe, err);
	if (rc != -EXDEV)
		return rc;
	STR_COPY(queue->result->not_measured, err->text);
	gap_writer_off(&probe->writer, 0);
	return 0;
}

static int latency_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
			struct noise_result *result, struct error *err)
{
	AUTO(latency_close) struct latency *latency = calloc(1, sizeof(*latency));

	if (!latency)
		return error_no_memory(err);
	*latency = (struct latency){ setup, result, queues };
	latency->probes = calloc(queues->count, sizeof(*latency->probes));
	if (!latency->probes ||
	    (!setup->options.sleep.lent && sleeper_set_init(&latency->own, queues->count) < 0))
		return error_no_memory(err);
	STR_COPY(result->clock, "vdso");
	FOR_EACH(queue, queues->queues, queues->count) {
		int rc = add_probe(latency, queue, err);

		if (rc < 0)
			return rc;
	}

	int rc = tracing_open_for_probes(setup, queues, &queues->targets.cpus, result,
					 &latency->source, err);
	if (rc < 0)
		return rc;
	*state = MOVE(latency);
	return 0;
}

static void release(struct latency *latency)
{
	if (latency->is_released || !latency->own.count)
		return;
	latency->is_released = true;
	if (latency->setup->options.sleep.is_aligned)
		latency->own.common->start_ns = clock_ns(CLOCK_MONOTONIC) + SETTLE_NS;
	sleeper_set_release(&latency->own);
}

/* Without a warm-up the sleepers start with the window, so that each of their wake-ups counts. */
static int latency_unpark(void *state, UNUSED struct error *err)
{
	struct latency *latency = state;

	if (latency->setup->warms_up)
		release(latency);
	return 0;
}

static int latency_start(void *state, uint64_t duration_ns, struct noise_window *window,
			 UNUSED struct error *err)
{
	struct latency *latency = state;

	if (latency->source)
		trace_source_start(latency->source);
	sleep_ns(SETTLE_NS);
	window->start_ns = clock_ns(NOISE_CLOCK);
	window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	release(latency);
	return 0;
}

/* Its unread samples are dropped, as they may come from another CPU. */
static void abandon(struct latency *latency, struct probe *probe, const char *what)
{
	gap_writer_note_break(&probe->writer, what, probe->writer.written_ns);
	gap_writer_off(&probe->writer, probe->writer.written_ns);
	probe->is_read = false;
	if (latency->own.count)
		sleeper_end(probe->sleeper, &latency->setup->housekeeping);
}

static void check_probe(struct latency *latency, struct probe *probe, uint64_t now_ns)
{
	enum measurer_health health = measurer_process_check(&probe->sleeper->process);

	if (health == MEASURER_DIED || probe->sleeper->shared->error) {
		abandon(latency, probe, "its probe was killed");
	} else if (health == MEASURER_MOVED) {
		abandon(latency, probe, "it went offline, or its probe was moved away,");
		probe->retry_ns = latency->own.count ? now_ns + OFFLINE_RETRY_NS : 0;
	} else if (health != MEASURER_RUNS) {
		STR_COPY(probe->writer.queue->result->caveat,
			 "its probe was suspended for a while");
		gap_writer_off(&probe->writer, probe->writer.written_ns);
		probe->resumed_ns =
			health == MEASURER_STOPPED ? NOISE_NEVER : clock_ns(NOISE_CLOCK);
	}
}

/* The occupancy check can miss a thread. A probe must not delay a real-time one for the whole run.
 */
static void yield_if_needed(struct latency *latency, struct probe *probe)
{
	const struct cpu_queue *queue = probe->writer.queue;
	char what[160];

	if (!queue->delayed)
		return;
	delayed_threads_advance(queue->delayed, queue->flushed_ns);

	const struct noise_delayed_thread *waiter = delayed_threads_user_thread(queue->delayed);
	if (!waiter || latency->setup->options.loop.is_forced)
		return;
	STR_FORMAT(what, "its probe gave way to the real-time thread \"%s\", %d,", waiter->name,
		   task_shown_tid(&waiter->ids));
	abandon(latency, probe, what);
}

static void read_samples(struct probe *probe, uint64_t head)
{
	struct sleeper_shared *shared = probe->sleeper->shared;
	struct gap_writer *writer = &probe->writer;
	struct sleeper_sample sample;

	writer->slack_ns = shared->slack_ns;
	while (probe->tail < head) {
		if (sleeper_read(shared, probe->tail, &sample)) {
			if (sample.deadline_ns >= probe->resumed_ns)
				wakeup_writer_add(writer, sample.deadline_ns,
						  sample.deadline_ns + sample.latency_ns);
			probe->woken_ns = sample.deadline_ns + sample.latency_ns;
			probe->tail++;
			continue;
		}

		/* The overwritten stretch counts as not measured. Resume well clear of the writer.
		 */
		uint64_t resumed = shared->count - SLEEPER_RING_SLOTS * 3 / 4;
		if (writer->window.start_ns != NOISE_NEVER)
			writer->queue->result->lost_gaps += resumed - probe->tail;
		gap_writer_off(writer, writer->written_ns);
		probe->tail = resumed;
		head = shared->count;
	}
}

static void read_probe(struct latency *latency, struct probe *probe, uint64_t now_ns)
{
	struct sleeper_shared *shared = probe->sleeper->shared;
	/* Peek first: only what was recorded before a good check can be trusted. */
	uint64_t due_ns = shared->has_ended ? NOISE_NEVER : shared->due_ns;
	uint64_t head = shared->count;

	check_probe(latency, probe, now_ns);
	if (!probe->is_read)
		return;
	read_samples(probe, head);
	if (due_ns < probe->resumed_ns)
		due_ns = NOISE_NEVER;
	/* The deadline may be that of a wake-up which has been read since. */
	wakeup_writer_wait(&probe->writer, MAX(due_ns, probe->woken_ns), now_ns);
}

static void try_to_restart(struct latency *latency, struct probe *probe, uint64_t now_ns)
{
	struct error ignored;

	if (!probe->retry_ns || now_ns < probe->retry_ns)
		return;
	probe->retry_ns = now_ns + OFFLINE_RETRY_NS;
	if (!host_is_online_now(latency->setup->host, probe->writer.queue->cpu) ||
	    launch(latency, probe, &ignored) < 0)
		return;
	probe->retry_ns = 0;
	if (latency->source)
		trace_source_follow_hotplug(latency->source);
	sleeper_release(&latency->own, probe->sleeper);
}

static int latency_poll(void *state, const struct noise_window *window, UNUSED struct error *err)
{
	struct latency *latency = state;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	FOR_EACH(probe, latency->probes, latency->count) {
		probe->writer.window = *window;
		if (probe->is_read && now_ns < window->end_ns)
			yield_if_needed(latency, probe);
		if (probe->is_read)
			read_probe(latency, probe, now_ns);
		if (probe->is_read)
			continue;
		gap_writer_progress(&probe->writer, now_ns);
		if (now_ns < window->end_ns)
			try_to_restart(latency, probe, now_ns);
	}
	if (!latency->source)
		return 0;
	/* This comes after the probes, so the kernel has written every event up to their
	 * watermarks. */
	trace_source_drain(latency->source, NULL);
	if (now_ns >= latency->hotplug_check_ns) {
		latency->hotplug_check_ns = now_ns + HOTPLUG_CHECK_NS;
		trace_source_follow_hotplug(latency->source);
	}
	return 0;
}

static int latency_stop(void *state, struct error *err)
{
	struct latency *latency = state;

	sleeper_set_end(&latency->own, &latency->setup->housekeeping);
	if (latency->source)
		trace_source_stop(latency->source);
	FOR_EACH(probe, latency->probes, latency->count)
		if (tracing_finish_probed_cpu(latency->setup, probe->writer.queue,
					      probe->generation, latency->result) < 0)
			return error_no_memory(err);
	return 0;
}

const struct noise_engine latency_engine = {
	.name = "latency",
	.traits = NOISE_TRAIT_SLEEPS,
	.open = latency_open,
	.unpark = latency_unpark,
	.start = latency_start,
	.poll = latency_poll,
	.stop = latency_stop,
	.close = latency_close,
};
