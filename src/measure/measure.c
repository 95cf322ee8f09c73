#include "measure/measure.h"

#include <sched.h>

#include "base/signals.h"
#include "diagnose/findings.h"
#include "diagnose/result_fields.h"
#include "measure/counters.h"
#include "measure/plan.h"
#include "noise/engine.h"
#include "noise/functions.h"
#include "noise/timebase.h"

#define POLL_NS (10 * NS_PER_MS)
/* Lets the CPUs finish with the interrupts of our own set-up. */
#define SETTLE_NS (2 * NS_PER_MS)
/* How long after the end an engine may take to account for all time up to it. */
#define WIND_UP_LIMIT_NS NS_PER_S
/* A measuring thread that gets less of its CPU than this has seen nothing of it. */
#define STARVED_SHARE 0.01

struct measurement {
	const struct measure_request *request;
	struct result *result;
	struct host host;
	struct task_view tasks;
	struct priority priority;
	struct noise_setup setup;
	struct noise_window window;
	struct lanes lanes;
	struct counters counters;
	const struct noise_engine *engine;
	void *engine_state;
};

/* A reader that shares a CPU with a real-time loop must outrank it, or it would never run. */
static int outrank_measurers(struct measurement *m, struct error *err)
{
	if (!priority_is_realtime(&m->priority) ||
	    !cpuset_overlaps(&m->setup.housekeeping, &m->lanes.cpus))
		return 0;
	if (m->priority.level == 99) {
		m->priority.level--;
		if (result_add_note(m->result, "The priority was 98, not 99: quietcore shared a "
					       "measured CPU and had to outrank the loop.") < 0)
			return error_no_memory(err);
	}
	return priority_apply(
		&(struct priority){ .policy = SCHED_FIFO, .level = m->priority.level + 1 }, 0, err);
}

static int prepare(struct measurement *m, struct error *err)
{
	const struct measure_request *request = m->request;
	struct noise_result *noise = &m->result->noise;
	struct plan_limits limits;
	struct plan plan;
	int rc = host_read(request->root, &m->host, err);

	if (rc == 0)
		rc = plan_read_limits(&limits, err);
	if (rc == 0)
		rc = plan_choose(request, &m->host, &limits, &plan, err);
	if (rc < 0)
		return rc;
	rc = cpuset_set_affinity(0, &plan.housekeeping);
	if (rc < 0)
		return error_system(err, -rc, "cannot move to %s",
				    cpuset_label(&plan.housekeeping).text);
	m->tasks = task_view_read(request->root);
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
		.wants_causes = request->wants_causes,
	};
	CPUSET_FOR_EACH(number, &plan.cpus) {
		struct noise_cpu *cpu = ARRAY_PUSH(noise->cpus, noise->cpu_count);

		if (!cpu)
			return error_no_memory(err);
		cpu->cpu = number;
	}
	rc = request->force ? 0 : plan_skip_occupied(&m->tasks, noise, err);
	if (rc == 0 && lanes_init(&m->lanes, noise, &request->observer) < 0)
		return error_no_memory(err);
	return rc == 0 ? outrank_measurers(m, err) : rc;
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

/* Polls until `end_ns`, or until something ends the run sooner. */
static int poll_until(struct measurement *m, uint64_t end_ns, struct error *err)
{
	for (uint64_t now_ns; (now_ns = clock_ns(NOISE_CLOCK)) < end_ns;) {
		if (signals_wait(MIN(POLL_NS, end_ns - now_ns))) {
			m->result->noise.was_interrupted = true;
			return 0;
		}

		int rc = poll_engine(m, err);
		if (rc < 0 || observer_has_stopped(m))
			return rc;
		if (m->request->on_progress)
			m->request->on_progress(
				m->request->observer.context,
				&(struct measure_progress){
					.elapsed_ns = now_ns - MIN(now_ns, m->window.start_ns),
					.is_warming_up = m->window.start_ns == NOISE_NEVER,
					.so_far = &m->result->noise,
				});
	}
	return 0;
}

static void stamp_start(struct result *result, uint64_t in_ns)
{
	struct tm local;

	result->noise.start_unix_ns = clock_ns(CLOCK_REALTIME) + in_ns;

	time_t seconds = (time_t)(result->noise.start_unix_ns / NS_PER_S);
	if (localtime_r(&seconds, &local))
		result->utc_offset_s = (int)local.tm_gmtoff;
}

static int open_window(struct measurement *m, struct error *err)
{
	const struct measure_request *request = m->request;

	if (counters_begin(&m->counters, &m->host, &m->lanes, m->result->noise.not_traced[0]) < 0)
		return error_no_memory(err);
	stamp_start(m->result, SETTLE_NS);
	m->window.start_ns = clock_ns(NOISE_CLOCK) + SETTLE_NS;
	if (request->duration_ns)
		m->window.end_ns = m->window.start_ns + request->duration_ns;
	FOR_EACH(lane, m->lanes.lanes, m->lanes.count)
		lanes_mark(&m->lanes, lane, NOISE_RUN_START, m->window.start_ns);
	return m->engine->start(m->engine_state, &m->window, err);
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
	m->result->noise.duration_ns = m->window.end_ns - m->window.start_ns;
	while (rc == 0 && !is_wound_up(m) && clock_ns(NOISE_CLOCK) < now_ns + WIND_UP_LIMIT_NS) {
		sleep_ns(NS_PER_MS);
		rc = poll_engine(m, err);
	}
	if (rc == 0 && counters_end(&m->counters) < 0)
		rc = error_no_memory(err);
	if (rc == 0)
		rc = m->engine->stop(m->engine_state, err);
	FOR_EACH(lane, m->lanes.lanes, rc == 0 ? m->lanes.count : 0)
		if (attribution_finish(lane->attribution, MIN(lane->horizon_ns, m->window.end_ns)) <
		    0)
			rc = error_no_memory(err);
	return rc;
}

static int run_engine(struct measurement *m, struct error *err)
{
	int rc = m->engine->open(&m->engine_state, &m->setup, &m->lanes, &m->result->noise, err);

	if (rc == 0 && m->request->warm_up_ns)
		rc = poll_until(m, clock_ns(NOISE_CLOCK) + m->request->warm_up_ns, err);
	if (rc == 0)
		rc = open_window(m, err);
	if (rc == 0)
		rc = poll_until(m, m->window.end_ns, err);
	return rc == 0 ? close_window(m, err) : rc;
}

/* A CPU that its measuring thread never really had is not a noisy CPU but an unmeasured one. */
static void drop_if_unseen(struct noise_cpu *cpu, const struct measurement *m)
{
	const struct cause *top = cpu->causes.count ? cpu->causes.causes : NULL;
	bool is_thread = top && top->id.kind == CAUSE_THREAD;
	struct noise_cpu empty = { .cpu = cpu->cpu };

	STR_COPY(empty.not_measured, cpu->not_measured);
	if (noise_cpu_measured(cpu) && !cpu->runtime_ns)
		STR_COPY(empty.not_measured,
			 cpu->caveat[0] ? cpu->caveat : "the run ended before measuring began");
	else if (noise_cpu_measured(cpu) && noise_cpu_share(cpu) > 1 - STARVED_SHARE &&
		 !observer_has_stopped(m))
		STR_FORMAT(empty.not_measured,
			   "the %s was starved: %s%s%s left it under 1%% of the CPU; give it a "
			   "higher priority with -P, or stop that work",
			   m->engine->name, is_thread ? "thread \"" : "other work",
			   is_thread ? top->id.name : "", is_thread ? "\"" : "");
	if (!noise_cpu_measured(&empty)) {
		noise_cpu_free(cpu);
		*cpu = empty;
	}
}

static int add_notes(struct measurement *m, bool functions_unnamed)
{
	struct cpuset shared = cpuset_common(&m->setup.housekeeping, &m->lanes.cpus);
	int rc = 0;

	if (!cpuset_is_empty(&shared))
		rc = result_add_note(m->result, "quietcore's own reader shared %s with the loop.",
				     cpuset_label(&shared).text);
	if (rc == 0 && functions_unnamed)
		rc = result_add_note(m->result, "Kernel functions are not named: /proc/kallsyms "
						"shows addresses only with CAP_SYSLOG, and with "
						"kernel.kptr_restrict below 2.");
	if (rc == 0 && m->tasks.in_pid_namespace && m->lanes.count &&
	    !m->result->noise.not_traced[0])
		rc = result_add_note(m->result, "This ran in a PID namespace. Threads outside it "
						"have no number here, and show the host's.");
	return rc;
}

static int conclude(struct measurement *m)
{
	struct result *result = m->result;
	AUTO_BUF struct buf priority = { 0 };
	bool unnamed;

	result->host = m->host.identity;
	STR_COPY(result->version, QUIETCORE_VERSION);
	STR_COPY(result->noise.engine, m->engine->name);
	result->noise.threshold_ns = m->setup.threshold_ns;
	if (m->setup.priority)
		priority_format(m->setup.priority, &priority);
	STR_COPY(result->noise.priority, buf_str(&priority));
	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count) {
		drop_if_unseen(cpu, m);
		STR_COPY(cpu->engine, m->engine->name);
		if (!noise_cpu_measured(cpu) && result_mark_not_measured(cpu) < 0)
			return -ENOMEM;
	}
	if (functions_name(&result->noise, m->host.root, &unnamed) < 0 || add_notes(m, unnamed) < 0)
		return -ENOMEM;
	return findings_draw(result, &m->host, &m->tasks);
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
	stamp_start(result, 0);

	int rc = prepare(m, err);
	if (rc == 0 && m->lanes.count)
		rc = run_engine(m, err);
	if (rc == 0 && conclude(m) < 0)
		rc = error_no_memory(err);
	return rc;
}

void measure_close(struct measurement *measurement)
{
	if (!measurement)
		return;
	measurement->engine->close(measurement->engine_state);
	counters_free(&measurement->counters);
	lanes_free(&measurement->lanes);
	free(measurement);
}
