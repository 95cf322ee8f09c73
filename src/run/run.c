/* Drives the engines through the window. */

#include "base/log.h"
#include "base/output.h"
#include "base/signals.h"
#include "host/tlb.h"
#include "run/internal.h"
#include "trace/clock.h"

#define POLL_NS (10 * NS_PER_MS)
/* Where the reader is itself noise, it comes less often, as long as the rings are far from full. */
#define SHARED_POLL_NS (100 * NS_PER_MS)
#define SHARED_URGENT_POLL_NS (40 * NS_PER_MS)
#define SHARED_EVENT_LIMIT 2000
/* Where the rings wake the reader as they fill. What it reads at once stays in memory for a moment.
 */
#define WOKEN_POLL_NS (500 * NS_PER_MS)
/* How long after the end an engine may take to account for all time up to it. */
#define WIND_UP_LIMIT_NS NS_PER_S

#define FOR_EACH_OPEN_ENGINE(part, m)                      \
	FOR_EACH(part, (m)->parts, ARRAY_SIZE((m)->parts)) \
		if ((part)->is_open)
#define FOR_EACH_CPU_QUEUE(queue, m)          \
	FOR_EACH_OPEN_ENGINE(queue##_part, m) \
		FOR_EACH(queue, queue##_part->queues.queues, queue##_part->queues.count)

static int poll_engines(struct run *m, struct error *err)
{
	FOR_EACH_OPEN_ENGINE(part, m) {
		int rc = part->engine->poll(part->state, &m->window, err);

		if (rc < 0)
			return rc;
		cpu_queues_flush(&part->queues, m->window.end_ns);
		if (part->queues.failed)
			return error_no_memory(err);
	}
	return 0;
}

bool run_was_stopped(const struct run *m)
{
	FOR_EACH_CPU_QUEUE(queue, m)
		if (attribution_has_stopped(queue->attribution))
			return true;
	return false;
}

static int wake_fd(const struct run *m)
{
	const struct run_engine *part = &m->passive;

	return part->is_open && !m->active.is_open ? part->engine->wake_fd(part->state) : -1;
}

static uint64_t poll_interval_ns(const struct run *m, bool is_woken)
{
	const struct cpu_queues *queues = &m->active.queues;

	/* The naps start short, as the caller is waiting for the first sums. */
	if (is_woken)
		return MIN(MAX(run_elapsed_ns(m), POLL_NS), WOKEN_POLL_NS);
	if (m->passive.is_open || !cpuset_overlaps(&m->setup.housekeeping, &queues->cpus) ||
	    !m->poll_ns ||
	    queues->busiest > SHARED_EVENT_LIMIT / 10 * (m->poll_ns == POLL_NS ? 1 : 10))
		return POLL_NS;
	return m->request->hooks.is_urgent ? SHARED_URGENT_POLL_NS : SHARED_POLL_NS;
}

/* True if the run should end. */
static bool wait(const struct run_request *request, uint64_t ns, int fd)
{
	if (request->hooks.wait_for_rings)
		return request->hooks.wait_for_rings(request->hooks.observer.context, ns, fd);
	if (request->hooks.wait)
		return request->hooks.wait(request->hooks.observer.context, ns);
	return signals_wait(ns);
}

/* Polls until `end_ns`, or until something ends the run sooner. */
static int poll_until(struct run *m, uint64_t end_ns, struct error *err)
{
	const struct run_request *request = m->request;
	struct noise_result *noise = &m->result->noise;
	void *context = request->hooks.observer.context;

	for (uint64_t now_ns; (now_ns = clock_ns(NOISE_CLOCK)) < end_ns;) {
		int fd = wake_fd(m);

		m->poll_ns = poll_interval_ns(m, fd >= 0);

		uint64_t ns = MIN(m->poll_ns, end_ns - now_ns);
		if (wait(request, ns, fd)) {
			noise->was_interrupted = true;
			return 0;
		}

		int rc = poll_engines(m, err);
		if (rc < 0)
			return rc;
		contention_keep_up(m->contention);
		starvation_check_poll(&m->starvation_check, noise);

		struct run_progress progress = { run_elapsed_ns(m),
						 m->window.start_ns == NOISE_NEVER, noise, m };
		if ((request->hooks.on_progress &&
		     request->hooks.on_progress(context, &progress)) ||
		    run_was_stopped(m) || noise->abort_reason[0] || noise->workload.has_ended)
			break;
	}
	return 0;
}

static void stamp_start(struct result *result, uint64_t start_ns)
{
	struct tm local;

	result->noise.start_unix_ns = clock_ns(CLOCK_REALTIME) + start_ns - clock_ns(NOISE_CLOCK);

	time_t seconds = (time_t)(result->noise.start_unix_ns / NS_PER_S);
	if (localtime_r(&seconds, &local))
		result->utc_offset_s = (int)local.tm_gmtoff;
}

static int open_window(struct run *m, struct error *err)
{
	bool counts_interrupts =
		m->setup.options.depth == NOISE_CAUSES && m->result->noise.not_traced[0];
	int rc = trace_snapshot_start(m->trace_snapshot, m->setup.warms_up, err);

	contention_begin(m->contention);
	FOR_EACH_OPEN_ENGINE(part, m)
		if (rc == 0 && proc_counters_begin(&part->counters, &m->host, &part->queues,
						   counts_interrupts) < 0)
			rc = error_no_memory(err);
	FOR_EACH_OPEN_ENGINE(part, m)
		rc = rc
			     ?: part->engine->start(part->state, m->request->duration_ns,
						    &m->window, err);
	if (rc < 0)
		return rc;
	stamp_start(m->result, m->window.start_ns);
	FOR_EACH_CPU_QUEUE(queue, m)
		cpu_queues_mark(&queue_part->queues, queue, NOISE_RUN_START, m->window.start_ns);
	if (m->request->hooks.on_start)
		m->request->hooks.on_start(m->request->hooks.observer.context);
	return 0;
}

static bool is_wound_up(const struct run *m)
{
	FOR_EACH_CPU_QUEUE(queue, m)
		if (queue->watermark_ns < m->window.end_ns &&
		    !attribution_has_stopped(queue->attribution))
			return false;
	return true;
}

static int close_window(struct run *m, struct error *err)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	int rc = 0;

	m->window.end_ns = MIN(m->window.end_ns, MAX(now_ns, m->window.start_ns));
	FOR_EACH_OPEN_ENGINE(part, m)
		if (rc == 0 && part->engine->end)
			rc = part->engine->end(part->state, &m->window, err);
	m->result->noise.duration_ns = m->window.end_ns - m->window.start_ns;
	if (rc == 0)
		rc = poll_engines(m, err);
	while (rc == 0 && !is_wound_up(m) && clock_ns(NOISE_CLOCK) < now_ns + WIND_UP_LIMIT_NS) {
		sleep_ns(NS_PER_MS);
		rc = poll_engines(m, err);
	}
	FOR_EACH_OPEN_ENGINE(part, m)
		if (rc == 0 && proc_counters_end(&part->counters) < 0)
			rc = error_no_memory(err);
	if (rc == 0 && m->contention)
		contention_read(m->contention, &m->result->noise);
	return rc;
}

static int measure_window(struct run *m, struct error *err)
{
	int rc = trace_snapshot_attach(m->trace_snapshot, err);

	if (rc == 0 && m->passive.is_open)
		rc = m->passive.engine->unpark(m->passive.state, err);
	if (rc == 0 && m->active.is_open)
		rc = m->active.engine->unpark(m->active.state, err);
	/* Only now, as KVM passes over a vCPU that sleeps. */
	if (!m->request->cpus.keeps_affinity)
		tlb_forget_old_cpus();
	if (rc == 0 && m->request->warm_up_ns)
		rc = poll_until(m, clock_ns(NOISE_CLOCK) + m->request->warm_up_ns, err);
	if (rc == 0)
		rc = open_window(m, err);
	if (rc == 0)
		rc = poll_until(m, m->window.end_ns, err);
	return rc == 0 ? close_window(m, err) : rc;
}

static int open_active(struct run *m, struct error *err)
{
	const struct trace_snapshot_request *trace_snapshot = m->request->trace_snapshot;
	struct run_engine *part = &m->active;
	int rc = 0;

	if (trace_snapshot || noise_engine_has(part->engine, NOISE_TRAIT_KERNEL_TRACER))
		rc = cleanup_process_start(&m->cleanup, &m->tracefs, &m->tasks, err);
	if (rc == 0 && trace_snapshot)
		rc = trace_snapshot_open(&m->trace_snapshot, trace_snapshot, &m->setup,
					 part->engine, &part->queues.cpus, err);
	if (rc == 0)
		rc = part->engine->open(&part->state, &m->setup, &part->queues, &m->result->noise,
					err);
	part->is_open = rc == 0;
	return rc < 0 ? rc
		      : starvation_check_start(&m->starvation_check, &m->setup, &part->queues, err);
}

static int open_contention(struct run *m, struct error *err)
{
	struct contention_request request = { m->host.root, m->passive.queues.cpus,
					      m->active.queues.cpus };

	return contention_open(&m->contention, &request, err);
}

static int run_engines(struct run *m, struct error *err)
{
	int rc = m->active.queues.count ? open_active(m, err) : 0;
	struct error later;

	if (rc == 0 && m->request->reads_contention)
		rc = open_contention(m, err);
	if (rc == 0)
		rc = measure_window(m, err);
	FOR_EACH_OPEN_ENGINE(part, m) {
		int stopped = part->engine->stop(part->state, rc < 0 ? &later : err);

		rc = rc ?: stopped;
	}
	FOR_EACH_CPU_QUEUE(queue, m)
		if (rc == 0 && attribution_finish(queue->attribution,
						  MIN(queue->watermark_ns, m->window.end_ns)) < 0)
			rc = error_no_memory(err);
	return rc;
}

int run_measure(const struct run_request *request, struct run **measurement, struct result *result,
		struct error *err)
{
	struct run *m = *measurement = calloc(1, sizeof(*m));

	if (!m)
		return error_no_memory(err);
	m->request = request;
	m->result = result;
	m->active.engine = noise_engine_with(NOISE_TRAIT_OWN_LOOP);
	m->passive.engine = noise_engine_with(NOISE_TRAIT_PASSIVE);
	m->window = (struct noise_window){ NOISE_NEVER, NOISE_NEVER };
	m->tracefs = TRACEFS_CLOSED;
	stamp_start(result, clock_ns(NOISE_CLOCK));

	int rc = run_set_up(m, err);
	output_follow_caller();
	if (rc == 0 && (m->active.queues.count || m->passive.is_open))
		rc = run_engines(m, err);
	return rc;
}

struct trace_snapshot *run_trace_snapshot(const struct run *measurement)
{
	return measurement->trace_snapshot;
}

uint64_t run_elapsed_ns(const struct run *measurement)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	return now_ns - MIN(now_ns, measurement->window.start_ns);
}

struct attribution_snapshot run_snapshot(const struct run *measurement, int cpu)
{
	FOR_EACH_OPEN_ENGINE(part, measurement) {
		const struct cpu_queue *queue = cpu_queues_find(&part->queues, cpu);

		if (queue)
			return attribution_snapshot(
				queue->attribution,
				MIN(queue->watermark_ns, measurement->window.end_ns));
	}
	return (struct attribution_snapshot){ 0 };
}

/* It leaves everything in a state in which it can be called again. */
static void close_sources(struct run *m)
{
	contention_close(MOVE(m->contention));
	FOR_EACH(part, m->parts, ARRAY_SIZE(m->parts)) {
		part->engine->close(MOVE(part->state));
		part->is_open = false;
	}
}

void run_stop_tracing(struct run *measurement)
{
	/* The trace's instance may have the tracer on, so it goes before the tracer's settings. */
	trace_snapshot_detach(measurement->trace_snapshot);
	close_sources(measurement);
}

void run_close(struct run *measurement)
{
	if (!measurement)
		return;
	trace_snapshot_close(measurement->trace_snapshot);
	close_sources(measurement);
	FOR_EACH(part, measurement->parts, ARRAY_SIZE(measurement->parts)) {
		proc_counters_free(&part->counters);
		cpu_queues_free(&part->queues);
	}

	AUTO_BUF struct buf left = { 0 };
	if (!measurement->cleanup.pid ||
	    tracefs_cleanup(&measurement->tracefs, &measurement->tasks, &left))
		cleanup_process_stop(&measurement->cleanup);
	else
		log_line("another program has our tracefs instances open (%s); qc-cleanup stays "
			 "until it can remove them",
			 buf_str(&left));
	tracefs_close(&measurement->tracefs);

	free(measurement);
}
