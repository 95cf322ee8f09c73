#include "measure/measure.h"

#include <sched.h>

#include "base/log.h"
#include "base/signals.h"
#include "measure/conclude.h"
#include "measure/counters.h"
#include "measure/look.h"
#include "measure/plan.h"
#include "noise/engine.h"
#include "noise/leftovers.h"
#include "noise/timebase.h"

#define LOOK_NS (200 * NS_PER_MS)
/* Enough to find a CPU that the reader would never get. */
#define FORCED_LOOK_NS (60 * NS_PER_MS)
#define POLL_NS (10 * NS_PER_MS)
/* Where the reader is itself noise, it comes less often, as long as the rings are far from full. */
#define SHARED_POLL_NS (100 * NS_PER_MS)
#define SHARED_URGENT_POLL_NS (40 * NS_PER_MS)
#define SHARED_EVENT_LIMIT 2000
/* How long after the end an engine may take to account for all time up to it. */
#define WIND_UP_LIMIT_NS NS_PER_S

struct measurement {
	const struct measure_request *request;
	struct result *result;
	struct host host;
	struct task_view tasks;
	bool is_survey;
	struct priority priority;
	struct noise_setup setup;
	struct noise_window window;
	struct lanes lanes;
	struct counters counters;
	struct tracefs tracefs;
	struct error no_tracefs;
	struct watcher watcher;
	struct capture *capture;
	const struct noise_engine *engine;
	void *engine_state;
	uint64_t poll_ns; /* the last interval */
};

/* A reader that shares a CPU with a real-time loop must outrank it, or it would never run. */
static int outrank_measurers(struct measurement *m, struct error *err)
{
	if (!priority_is_realtime(&m->priority) ||
	    !cpuset_overlaps(&m->setup.housekeeping, &m->lanes.cpus))
		return 0;
	if (m->request->may_block)
		return error_set(err, EINVAL,
				 "-P: a real-time loop on every CPU would starve what has to be "
				 "done in mid-run (continue, or a hist trigger after a warm-up); "
				 "leave a CPU out of -c");
	if (m->priority.level == 99) {
		m->priority.level--;
		if (result_add_note(m->result, "The priority was 98, not 99: quietcore shared a "
					       "measured CPU and had to outrank the loop.") < 0)
			return error_no_memory(err);
	}
	return priority_apply(
		&(struct priority){ .policy = SCHED_FIFO, .level = m->priority.level + 1 }, 0, err);
}

static int choose_engine(struct measurement *m, struct error *err)
{
	enum engine_choice choice = m->request->engine;
	AUTO_BUF struct buf left = { 0 };

	if (tracefs_open(m->host.root, &m->tracefs, &m->no_tracefs) == 0) {
		m->setup.tracefs = &m->tracefs;
		leftovers_clear(&m->tracefs, &m->tasks, &left);
	} else if (m->request->capture) {
		return error_set(err, EACCES, "-t: %.400s", m->no_tracefs.text);
	}
	if (choice == ENGINE_PROBE)
		return 0;

	struct error why = m->no_tracefs;
	if (m->setup.tracefs && tracer_check(&m->tracefs, &m->tasks, &why) == 0)
		m->engine = &tracer_engine;
	else if (choice == ENGINE_TRACER)
		return error_set(err, ENOTSUP, "the tracer engine cannot run: %.400s", why.text);
	else if (result_add_note(m->result, "The probe stood in for the tracer: %s.", why.text) < 0)
		return error_no_memory(err);
	return 0;
}

static int prepare(struct measurement *m, struct error *err)
{
	const struct measure_request *request = m->request;
	struct noise_result *noise = &m->result->noise;
	AUTO_LOOK struct look look = { 0 };
	struct plan_limits limits;
	struct plan plan;
	int rc = host_read(request->root, &m->host, err);

	if (rc == 0)
		rc = plan_read_limits(&limits, err);
	if (rc < 0)
		return rc;
	m->tasks = task_view_read(request->root);
	if (look_at_cpus(&m->host, &m->tasks, request->force ? FORCED_LOOK_NS : LOOK_NS, &look) < 0)
		return error_no_memory(err);
	limits.occupied = look.occupied;
	limits.hogged = look.hogged;
	rc = plan_choose(request, &m->host, &limits, &plan, err);
	if (rc < 0)
		return rc;
	m->is_survey = plan.is_survey;
	rc = cpuset_set_affinity(0, &plan.housekeeping);
	if (rc < 0)
		return error_system(err, -rc, "cannot move to %s",
				    cpuset_label(&plan.housekeeping).text);
	m->priority = request->priority;
	m->setup = (struct noise_setup){
		.host = &m->host,
		.tasks = &m->tasks,
		.housekeeping = plan.housekeeping,
		.threshold_ns = request->threshold_ns,
		.runtime_ns = request->runtime_ns,
		.period_ns = request->period_ns,
		.priority = request->has_priority ? &m->priority : NULL,
		.cgroup = request->cgroup,
		.depth = request->depth,
		.warms_up = request->warm_up_ns > 0,
		.disables_irqs = request->disables_irqs,
		.no_tracefs = m->no_tracefs.text,
	};
	rc = choose_engine(m, err);
	if (rc < 0)
		return rc;
	STR_COPY(noise->engine, m->engine->name);
	/* A probe inherits what chrt or nice gave us, and that must be handled and reported like
	 * -P. */
	if (!request->has_priority && m->engine == &probe_engine &&
	    priority_is_inherited(&m->priority))
		m->setup.priority = &m->priority;
	CPUSET_FOR_EACH(number, &plan.cpus) {
		struct noise_cpu *cpu = ARRAY_PUSH(noise->cpus, noise->cpu_count);

		if (!cpu)
			return error_no_memory(err);
		cpu->cpu = number;
		if (!request->force)
			look_explain(&look, number, cpu->not_measured, sizeof(cpu->not_measured));
	}
	if (lanes_init(&m->lanes, noise, &request->observer) < 0)
		return error_no_memory(err);
	return outrank_measurers(m, err);
}

static int poll_engine(struct measurement *m, struct error *err)
{
	int rc = m->engine->poll(m->engine_state, &m->window, err);

	if (rc < 0)
		return rc;
	lanes_flush(&m->lanes, m->window.end_ns);
	return m->lanes.failed ? error_no_memory(err) : 0;
}

static bool observer_has_stopped(const struct measurement *m)
{
	FOR_EACH(lane, m->lanes.lanes, m->lanes.count)
		if (attribution_has_stopped(lane->attribution))
			return true;
	return false;
}

static uint64_t poll_interval_ns(const struct measurement *m)
{
	if (!cpuset_overlaps(&m->setup.housekeeping, &m->lanes.cpus) || !m->poll_ns ||
	    m->lanes.busiest > SHARED_EVENT_LIMIT / 10 * (m->poll_ns == POLL_NS ? 1 : 10))
		return POLL_NS;
	return m->request->is_urgent ? SHARED_URGENT_POLL_NS : SHARED_POLL_NS;
}

/* Polls until `end_ns`, or until something ends the run sooner. */
static int poll_until(struct measurement *m, uint64_t end_ns, struct error *err)
{
	for (uint64_t now_ns; (now_ns = clock_ns(NOISE_CLOCK)) < end_ns;) {
		m->poll_ns = poll_interval_ns(m);
		if (signals_wait(MIN(m->poll_ns, end_ns - now_ns))) {
			m->result->noise.was_interrupted = true;
			return 0;
		}

		int rc = poll_engine(m, err);
		if (rc < 0)
			return rc;

		struct measure_progress progress = { measure_elapsed_ns(m),
						     m->window.start_ns == NOISE_NEVER,
						     &m->result->noise };
		if ((m->request->on_progress &&
		     m->request->on_progress(m->request->observer.context, &progress)) ||
		    observer_has_stopped(m) || m->result->noise.spoilt[0])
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

static int open_window(struct measurement *m, struct error *err)
{
	bool counts_interrupts = m->setup.depth == NOISE_CAUSES && m->result->noise.not_traced[0];
	int rc = capture_start(m->capture, m->setup.warms_up, err);

	if (rc == 0 && counters_begin(&m->counters, &m->host, &m->lanes, counts_interrupts) < 0)
		rc = error_no_memory(err);
	if (rc == 0)
		rc = m->engine->start(m->engine_state, m->request->duration_ns, &m->window, err);
	if (rc < 0)
		return rc;
	stamp_start(m->result, m->window.start_ns);
	FOR_EACH(lane, m->lanes.lanes, m->lanes.count)
		lanes_mark(&m->lanes, lane, NOISE_RUN_START, m->window.start_ns);
	return 0;
}

static bool is_wound_up(const struct measurement *m)
{
	FOR_EACH(lane, m->lanes.lanes, m->lanes.count)
		if (lane->horizon_ns < m->window.end_ns &&
		    !attribution_has_stopped(lane->attribution))
			return false;
	return true;
}

static int close_window(struct measurement *m, struct error *err)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	int rc = 0;

	m->window.end_ns = MIN(m->window.end_ns, MAX(now_ns, m->window.start_ns));
	if (m->engine->end)
		rc = m->engine->end(m->engine_state, &m->window, err);
	m->result->noise.duration_ns = m->window.end_ns - m->window.start_ns;
	if (rc == 0)
		rc = poll_engine(m, err);
	while (rc == 0 && !is_wound_up(m) && clock_ns(NOISE_CLOCK) < now_ns + WIND_UP_LIMIT_NS) {
		sleep_ns(NS_PER_MS);
		rc = poll_engine(m, err);
	}
	return rc == 0 && counters_end(&m->counters) < 0 ? error_no_memory(err) : rc;
}

static int measure_window(struct measurement *m, struct error *err)
{
	int rc = capture_attach(m->capture, err);

	if (rc == 0)
		rc = m->engine->release(m->engine_state, err);
	if (rc == 0 && m->request->warm_up_ns)
		rc = poll_until(m, clock_ns(NOISE_CLOCK) + m->request->warm_up_ns, err);
	if (rc == 0)
		rc = open_window(m, err);
	if (rc == 0)
		rc = poll_until(m, m->window.end_ns, err);
	return rc == 0 ? close_window(m, err) : rc;
}

static int run_engine(struct measurement *m, struct error *err)
{
	const struct capture_request *capture = m->request->capture;
	struct error later;
	int rc = 0;

	if (capture || m->engine == &tracer_engine)
		rc = watcher_start(&m->watcher, &m->tracefs, &m->tasks, err);
	if (rc == 0 && capture)
		rc = capture_open(&m->capture, capture, &m->setup, m->engine, &m->lanes.cpus, err);
	if (rc == 0)
		rc = m->engine->open(&m->engine_state, &m->setup, &m->lanes, &m->result->noise,
				     err);
	if (rc < 0)
		return rc;
	rc = measure_window(m, err);

	int stopped = m->engine->stop(m->engine_state, rc < 0 ? &later : err);
	if (rc < 0 || stopped < 0)
		return rc < 0 ? rc : stopped;
	FOR_EACH(lane, m->lanes.lanes, m->lanes.count)
		if (attribution_finish(lane->attribution, MIN(lane->horizon_ns, m->window.end_ns)) <
		    0)
			return error_no_memory(err);
	return 0;
}

int measure_run(const struct measure_request *request, struct measurement **measurement,
		struct result *result, struct error *err)
{
	struct measurement *m = *measurement = calloc(1, sizeof(*m));

	if (!m)
		return error_no_memory(err);
	m->request = request;
	m->result = result;
	m->engine = &probe_engine;
	m->window = (struct noise_window){ NOISE_NEVER, NOISE_NEVER };
	m->tracefs = TRACEFS_CLOSED;
	stamp_start(result, clock_ns(NOISE_CLOCK));

	int rc = prepare(m, err);
	if (rc == 0 && m->lanes.count)
		rc = run_engine(m, err);
	struct conclusion run = { &m->setup, m->engine, &m->lanes.cpus, m->is_survey,
				  observer_has_stopped(m) };
	if (rc == 0 && conclude(result, &run) < 0)
		rc = error_no_memory(err);
	return rc;
}

struct capture *measure_capture(const struct measurement *measurement)
{
	return measurement->capture;
}

uint64_t measure_elapsed_ns(const struct measurement *measurement)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	return now_ns - MIN(now_ns, measurement->window.start_ns);
}

void measure_close(struct measurement *measurement)
{
	if (!measurement)
		return;
	capture_close(measurement->capture);
	measurement->engine->close(measurement->engine_state);
	AUTO_BUF struct buf left = { 0 };
	if (!measurement->watcher.pid ||
	    leftovers_clear(&measurement->tracefs, &measurement->tasks, &left))
		watcher_dismiss(&measurement->watcher);
	else
		log_line("another program has our tracefs instances open (%s); qc-cleanup stays "
			 "until it can remove them",
			 buf_str(&left));
	tracefs_close(&measurement->tracefs);
	counters_free(&measurement->counters);
	lanes_free(&measurement->lanes);
	free(measurement);
}
