/* Drives a run: opens the engines, polls them through the window, and closes them. */

#include "base/log.h"
#include "base/output.h"
#include "base/signals.h"
#include "host/tlb.h"
#include "result/owner_table.h"
#include "run/internal.h"
#include "run/stacks.h"
#include "trace/clock.h"

#define POLL_NS (10 * NS_PER_MS)
/* A reader that shares a measured CPU is noise, so it polls less often while events are few. */
#define SHARED_POLL_NS (100 * NS_PER_MS)
#define SHARED_URGENT_POLL_NS (40 * NS_PER_MS)
#define SHARED_EVENT_LIMIT 2000
/* The interval if the buffers wake the reader as they fill. It bounds the memory of one poll. */
#define WOKEN_POLL_NS (500 * NS_PER_MS)
/* How long after the end an engine may take to account for all time up to it. */
#define DRAIN_LIMIT_NS NS_PER_S

#define FOR_EACH_OPEN_ENGINE(engine, run)                            \
	FOR_EACH(engine, (run)->engines, ARRAY_SIZE((run)->engines)) \
		if ((engine)->is_open)
#define FOR_EACH_CPU_QUEUE(queue, run)            \
	FOR_EACH_OPEN_ENGINE(queue##_engine, run) \
		FOR_EACH(queue, queue##_engine->queues.queues, queue##_engine->queues.count)

static void keep_stacks(struct run *run)
{
	struct stack_names_source source = run_stacks_source(run->setup.stacks);

	if (!run->setup.stacks || !stack_table_is_keep_due(run->setup.stacks))
		return;
	run_stacks_keep(&source, &run->result->noise, run->request->hooks.gap_log);
	FOR_EACH_OPEN_ENGINE(engine, run)
		if (engine->ops->keep_stacks)
			engine->ops->keep_stacks(engine->state, &source);
}

static int poll_engines(struct run *run, struct error *err)
{
	if (run->setup.stacks)
		stack_table_poll(run->setup.stacks);
	FOR_EACH_OPEN_ENGINE(engine, run) {
		int rc = engine->ops->poll(engine->state, &run->window, err);

		if (rc < 0)
			return rc;
		if (cpu_queues_flush(&engine->queues, run->window.end_ns) < 0)
			return error_no_memory(err);
	}
	keep_stacks(run);
	return 0;
}

bool run_was_stopped(const struct run *run)
{
	FOR_EACH_CPU_QUEUE(queue, run)
		if (attribution_has_stopped(queue->attribution))
			return true;
	return false;
}

static int wake_fd(const struct run *run)
{
	const struct run_engine *engine = &run->passive;

	if (!engine->is_open || run->active.is_open || !engine->ops->wake_fd)
		return -1;
	return engine->ops->wake_fd(engine->state);
}

static uint64_t poll_interval_ns(const struct run *run, bool is_woken)
{
	const struct cpu_queues *queues = &run->active.queues;

	/* The intervals start short, as the caller is waiting for the first sums. */
	if (is_woken)
		return MIN(MAX(run_elapsed_ns(run), POLL_NS), WOKEN_POLL_NS);
	if (run->passive.is_open ||
	    !cpuset_overlaps(&run->setup.housekeeping, &queues->targets.cpus) || !run->poll_ns)
		return POLL_NS;

	/* The limit is for a long interval, and a short one is a tenth of that. */
	size_t event_limit = run->poll_ns == POLL_NS ? SHARED_EVENT_LIMIT / 10 : SHARED_EVENT_LIMIT;
	if (queues->peak_count > event_limit)
		return POLL_NS;
	return run->request->hooks.is_urgent ? SHARED_URGENT_POLL_NS : SHARED_POLL_NS;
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
static int poll_until(struct run *run, uint64_t end_ns, struct error *err)
{
	const struct run_request *request = run->request;
	struct noise_result *noise = &run->result->noise;
	void *context = request->hooks.observer.context;

	for (uint64_t now_ns; (now_ns = clock_ns(NOISE_CLOCK)) < end_ns;) {
		int fd = wake_fd(run);

		run->poll_ns = poll_interval_ns(run, fd >= 0);

		uint64_t ns = MIN(run->poll_ns, end_ns - now_ns);
		if (wait(request, ns, fd)) {
			noise->was_interrupted = true;
			return 0;
		}

		int rc = poll_engines(run, err);
		if (rc < 0)
			return rc;
		contention_poll(run->contention);
		starvation_check_poll(&run->starvation_check, noise);

		struct run_progress progress = { run_elapsed_ns(run),
						 run->window.start_ns == NOISE_NEVER, noise, run };
		if ((request->hooks.on_progress &&
		     request->hooks.on_progress(context, &progress)) ||
		    run_was_stopped(run) || noise->abort_reason[0] || noise->workload.has_ended)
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

static int open_window(struct run *run, struct error *err)
{
	bool counts_interrupts =
		run->setup.options.depth == NOISE_CAUSES && run->result->noise.not_traced[0];
	int rc = trace_snapshot_start(run->trace_snapshot, run->setup.warms_up, err);

	if (rc < 0)
		return rc;
	contention_begin(run->contention);
	FOR_EACH_OPEN_ENGINE(engine, run)
		if (proc_counters_begin(&engine->counters, &run->host, &engine->queues,
					counts_interrupts) < 0)
			return error_no_memory(err);
	FOR_EACH_OPEN_ENGINE(engine, run) {
		rc = engine->ops->start(engine->state, run->request->duration_ns, &run->window,
					err);
		if (rc < 0)
			return rc;
	}
	stamp_start(run->result, run->window.start_ns);
	FOR_EACH_CPU_QUEUE(queue, run) {
		attribution_expect_stacks(queue->attribution, run->result->noise.stacks_above_ns);
		attribution_set_limit(queue->attribution, run->setup.options.gap_limit_ns);
		cpu_queues_mark(&queue_engine->queues, queue, TRACE_RUN_START,
				run->window.start_ns);
	}
	if (run->request->hooks.on_start)
		run->request->hooks.on_start(run->request->hooks.observer.context);
	return 0;
}

/* Whether every queue's watermark has reached the end of the window. */
static bool is_drained(const struct run *run)
{
	FOR_EACH_CPU_QUEUE(queue, run)
		if (queue->watermark_ns < run->window.end_ns &&
		    !attribution_has_stopped(queue->attribution))
			return false;
	return true;
}

static int drain_engines(struct run *run, uint64_t deadline_ns, struct error *err)
{
	for (;;) {
		int rc = poll_engines(run, err);

		if (rc < 0 || is_drained(run) || clock_ns(NOISE_CLOCK) >= deadline_ns)
			return rc;
		sleep_ns(NS_PER_MS);
	}
}

static int close_window(struct run *run, struct error *err)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	int rc;

	run->window.end_ns = MIN(run->window.end_ns, MAX(now_ns, run->window.start_ns));
	FOR_EACH_OPEN_ENGINE(engine, run) {
		if (!engine->ops->end)
			continue;
		rc = engine->ops->end(engine->state, &run->window, err);
		if (rc < 0)
			return rc;
	}
	run->result->noise.duration_ns = run->window.end_ns - run->window.start_ns;
	rc = drain_engines(run, now_ns + DRAIN_LIMIT_NS, err);
	if (rc < 0)
		return rc;
	FOR_EACH_OPEN_ENGINE(engine, run)
		if (proc_counters_end(&engine->counters) < 0)
			return error_no_memory(err);
	if (run->contention)
		contention_read(run->contention, &run->result->noise);
	return 0;
}

static int unpark(struct run_engine *engine, struct error *err)
{
	return engine->is_open ? engine->ops->unpark(engine->state, err) : 0;
}

/* The passive engine goes first, as it takes time, and measuring threads may starve others. */
static int warm_up(struct run *run, struct error *err)
{
	int rc = trace_snapshot_attach(run->trace_snapshot, err);

	if (rc < 0)
		return rc;
	rc = unpark(&run->passive, err);
	if (rc < 0)
		return rc;
	rc = unpark(&run->active, err);
	if (rc < 0)
		return rc;
	/* This must wait until the probes run, because KVM skips the flush of a sleeping vCPU. */
	if (!run->request->cpus.keeps_affinity)
		tlb_forget_old_cpus();
	if (!run->request->warm_up_ns)
		return 0;
	return poll_until(run, clock_ns(NOISE_CLOCK) + run->request->warm_up_ns, err);
}

static int measure_window(struct run *run, struct error *err)
{
	int rc = warm_up(run, err);

	if (rc < 0)
		return rc;
	rc = open_window(run, err);
	if (rc < 0)
		return rc;
	rc = poll_until(run, run->window.end_ns, err);
	if (rc < 0)
		return rc;
	return close_window(run, err);
}

/* tracefs instances outlive a killed run, so a run that needs one starts the clean-up process. */
static int prepare_tracefs(struct run *run, struct error *err)
{
	const struct trace_snapshot_request *request = run->request->trace_snapshot;
	struct trace_snapshot_setup setup = {
		.tracefs = run->setup.tracefs,
		.tasks = &run->tasks,
		.cpus = &run->active.queues.targets.cpus,
		.tracer = run->active.ops->tracer,
	};

	if (!request && !setup.tracer)
		return 0;

	int rc = cleanup_process_start(&run->cleanup, &run->tracefs, &run->tasks, err);
	if (rc < 0 || !request)
		return rc;
	return trace_snapshot_open(&run->trace_snapshot, request, &setup, err);
}

static int open_active(struct run *run, struct error *err)
{
	struct run_engine *engine = &run->active;

	if (!engine->queues.count)
		return 0;

	int rc = prepare_tracefs(run, err);
	if (rc < 0)
		return rc;
	rc = engine->ops->open(&engine->state, &run->setup, &engine->queues, &run->result->noise,
			       err);
	if (rc < 0)
		return rc;
	engine->is_open = true;
	return starvation_check_start(&run->starvation_check, &run->setup, &engine->queues, err);
}

static int open_contention(struct run *run, struct error *err)
{
	struct contention_request request = { run->host.root, run->passive.queues.targets.cpus,
					      run->active.queues.targets.cpus };

	if (!run->request->reads_contention)
		return 0;
	return contention_open(&run->contention, &request, err);
}

static int set_up_and_measure(struct run *run, struct error *err)
{
	int rc = run_set_up(run, err);

	output_follow_caller();
	if (rc < 0)
		return rc;
	if (!run->active.queues.count && !run->passive.is_open)
		return 0;
	rc = open_active(run, err);
	if (rc < 0)
		return rc;
	rc = open_contention(run, err);
	if (rc < 0)
		return rc;
	return measure_window(run, err);
}

/* Stops every open engine, even if one of them fails. Returns the first failure. */
static int stop_engines(struct run *run, struct error *err)
{
	struct error ignored;
	int first_rc = 0;

	FOR_EACH_OPEN_ENGINE(engine, run) {
		int rc = engine->ops->stop(engine->state, first_rc < 0 ? &ignored : err);

		if (first_rc == 0)
			first_rc = rc;
	}
	return first_rc;
}

static int run_engines(struct run *run, struct error *err)
{
	struct error ignored;
	int rc = set_up_and_measure(run, err);

	if (rc < 0) {
		stop_engines(run, &ignored);
		return rc;
	}
	rc = stop_engines(run, err);
	if (rc < 0)
		return rc;
	FOR_EACH_CPU_QUEUE(queue, run)
		if (attribution_finish(queue->attribution,
				       MIN(queue->watermark_ns, run->window.end_ns)) < 0)
			return error_no_memory(err);
	return 0;
}

int run_measure(const struct run_request *request, struct run **out, struct result *result,
		struct error *err)
{
	struct run *run = *out = calloc(1, sizeof(*run));

	if (!run)
		return error_no_memory(err);
	run->request = request;
	run->result = result;
	run->active.ops = noise_engine_with(
		request->options.sleep.period_ns ? NOISE_TRAIT_SLEEPS : NOISE_TRAIT_OWN_LOOP);
	run->passive.ops = noise_engine_with(NOISE_TRAIT_PASSIVE);
	run->window = (struct noise_window){ NOISE_NEVER, NOISE_NEVER };
	run->tracefs = TRACEFS_CLOSED;
	stamp_start(result, clock_ns(NOISE_CLOCK));

	int rc = run_engines(run, err);
	if (rc < 0) {
		run_close(run);
		*out = NULL;
	}
	return rc;
}

struct trace_snapshot *run_trace_snapshot(const struct run *run)
{
	return run->trace_snapshot;
}

struct stack_table *run_stack_table(const struct run *run)
{
	return run->setup.stacks;
}

uint64_t run_elapsed_ns(const struct run *run)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	return now_ns - MIN(now_ns, run->window.start_ns);
}

struct attribution_snapshot run_snapshot(const struct run *run, int cpu)
{
	FOR_EACH_OPEN_ENGINE(engine, run) {
		const struct cpu_queue *queue = cpu_queues_find(&engine->queues, cpu);

		if (queue)
			return attribution_snapshot(queue->attribution,
						    MIN(queue->watermark_ns, run->window.end_ns));
	}
	return (struct attribution_snapshot){ 0 };
}

void run_for_each_thread(const struct run *run, noise_thread_visitor *visit, void *context)
{
	FOR_EACH_OPEN_ENGINE(engine, run)
		if (engine->ops->for_each_thread)
			engine->ops->for_each_thread(engine->state, visit, context);
}

/* Closes the engines and the counters. It may be called again. */
static void close_sources(struct run *run)
{
	contention_close(MOVE(run->contention));
	FOR_EACH(engine, run->engines, ARRAY_SIZE(run->engines)) {
		engine->ops->close(MOVE(engine->state));
		engine->is_open = false;
		proc_counters_free(&engine->counters);
	}
}

void run_stop_tracing(struct run *run)
{
	if (!run)
		return;
	/* The snapshot's instance may have the tracer on, so it goes before the tracer's settings.
	 */
	trace_snapshot_detach(run->trace_snapshot);
	close_sources(run);
}

static void stop_tracing(void *run)
{
	run_stop_tracing(run);
}

void run_stop_tracing_before_long_wait(struct run *run)
{
	output_before_long_wait(stop_tracing, run);
}

void run_close(struct run *run)
{
	if (!run)
		return;
	trace_snapshot_close(run->trace_snapshot);
	close_sources(run);
	stack_table_close(run->setup.stacks);
	owner_table_free(MOVE(run->result->noise.owner_table));
	FOR_EACH(engine, run->engines, ARRAY_SIZE(run->engines))
		cpu_queues_free(&engine->queues);

	AUTO_BUF struct buf left = { 0 };
	if (!run->cleanup.pid || tracefs_cleanup(&run->tracefs, &run->tasks, &left))
		cleanup_process_stop(&run->cleanup);
	else
		log_line("another program has our tracefs instances open (%s); qc-cleanup stays "
			 "until it can remove them",
			 buf_str(&left));
	tracefs_close(&run->tracefs);

	free(run);
}
