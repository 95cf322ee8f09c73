/* What comes before a run: who measures which CPU, and from where. */

#include <sched.h>
#include <string.h>

#include "base/duration.h"
#include "run/cpu_select.h"
#include "run/internal.h"
#include "run/occupancy.h"
#include "trace/clock_source.h"

#define LOOK_NS (200 * NS_PER_MS)
/* Enough to find a CPU that the reader would never get. */
#define FORCED_LOOK_NS (60 * NS_PER_MS)
#define NAMED_OCCUPANTS 8

/* A reader that shares a CPU with a real-time loop must outrank it, or it would never run. */
static int outrank_measurers(struct run *m, struct error *err)
{
	struct priority *priority = &m->setup.options.loop.priority;

	if (!priority_is_realtime(priority) ||
	    !cpuset_overlaps(&m->setup.housekeeping, &m->active.queues.cpus))
		return 0;
	if (m->request->hooks.may_block)
		return error_set(err, EINVAL,
				 "-P: a real-time loop on every CPU would starve what has to be "
				 "done in mid-run (continue, or a hist trigger after a warm-up); "
				 "leave a CPU out of -c");
	/* At that priority, the reader must keep off a workload's CPUs just as a probe does. */
	m->setup.housekeeping = cpuset_minus(&m->setup.housekeeping, &m->passive.queues.cpus);
	if (m->passive.queues.count)
		cpuset_set_affinity(0, &m->setup.housekeeping);
	if (priority->level == 99) {
		priority->level--;
		if (result_add_note(m->result, "The priority was 98, not 99: quietcore shared a "
					       "measured CPU and had to outrank the loop.") < 0)
			return error_no_memory(err);
	}
	return priority_apply(
		&(struct priority){ .policy = SCHED_FIFO, .level = priority->level + 1 }, 0, err);
}

static int choose_engine(struct run *m, struct error *err)
{
	const struct noise_engine *wanted = m->request->engine;
	AUTO_BUF struct buf left = { 0 };

	if (m->request->tracefs) {
		m->setup.tracefs = m->request->tracefs;
	} else if (tracefs_open(m->host.root, &m->tracefs, &m->no_tracefs) == 0) {
		m->setup.tracefs = &m->tracefs;
		tracefs_cleanup(&m->tracefs, &m->tasks, &left);
	} else if (m->request->trace_snapshot) {
		return error_set(err, EACCES, "-t: %.400s", m->no_tracefs.text);
	}
	if (!wanted || run_is_passive(m->request))
		return 0;

	struct error why = m->no_tracefs;
	if (!wanted->check ||
	    (m->setup.tracefs && wanted->check(m->setup.tracefs, &m->tasks, &why) == 0)) {
		m->active.engine = wanted;
		return 0;
	}
	if (!m->request->may_use_default_engine)
		return error_set(err, ENOTSUP, "the %s engine cannot run: %.400s", wanted->name,
				 why.text);
	if (result_add_note(m->result, "The %s stood in for the %s: %s.", m->active.engine->name,
			    wanted->name, why.text) < 0)
		return error_no_memory(err);
	return 0;
}

struct workload {
	const struct task_view *tasks;
	struct cpu_select_limits *limits;
};

static void place_thread(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct workload *workload = context;
	struct cpu_select_limits *limits = workload->limits;
	struct task whole;

	if (pid == workload->tasks->our_id || !task_read(workload->tasks, id, &whole))
		return;
	limits->workload_allowed = cpuset_union(&limits->workload_allowed, &whole.affinity);
	cpuset_add(&limits->workload_used, task->cpu);
}

static int add_cpus(struct run *m, const struct cpuset *cpus, const struct occupancy *occupancy)
{
	struct noise_result *noise = &m->result->noise;
	bool is_passive = run_is_passive(m->request);
	bool looks = !is_passive && !m->request->options.loop.is_forced;

	CPUSET_FOR_EACH(number, cpus) {
		struct noise_cpu *cpu = ARRAY_PUSH(noise->cpus, noise->cpu_count);
		bool is_watched = is_passive || (looks && cpuset_has(&occupancy->occupied, number));

		if (!cpu)
			return -ENOMEM;
		cpu->cpu = number;
		STR_COPY(cpu->engine, (is_watched ? &m->passive : &m->active)->engine->name);
		if (looks && is_watched)
			STR_COPY(cpu->passive.occupied,
				 occupancy_occupant(occupancy, number)->reason);
		else if (looks)
			occupancy_explain(occupancy, number, cpu->not_measured,
					  sizeof(cpu->not_measured));
	}
	FOR_EACH(part, m->parts, ARRAY_SIZE(m->parts))
		if (cpu_queues_init(&part->queues, noise, part->engine->name,
				    &m->request->hooks.observer) < 0)
			return -ENOMEM;
	return 0;
}

static int note_occupants(struct run *m)
{
	const struct cpu_queues *queues = &m->passive.queues;
	struct cpuset rest = queues->cpus;

	FOR_EACH(queue, queues->queues, MIN(queues->count, NAMED_OCCUPANTS)) {
		cpuset_remove(&rest, queue->cpu);
		if (result_add_note(m->result,
				    "Other work occupied CPU %d: %s. So that work was watched "
				    "passively; --force probes there too.",
				    queue->cpu, queue->result->passive.occupied) < 0)
			return -ENOMEM;
	}
	if (cpuset_is_empty(&rest))
		return 0;
	return result_add_note(m->result, "Other work occupied %s as well; --json has each reason.",
			       cpuset_label(&rest).text);
}

/* The pinned thread that decided against a probe is the one that the user cares about. */
static void prefer_pinned_threads(struct run *m, const struct occupancy *occupancy)
{
	FOR_EACH(queue, m->passive.queues.queues, m->passive.queues.count) {
		pid_t id = occupancy_occupant(occupancy, queue->cpu)->pinned_id;

		if (m->tasks.has_host_ids)
			queue->preferred.host_tid = id;
		else if (m->tasks.has_our_ids)
			queue->preferred.tid = id;
	}
}

/* An occupied CPU that cannot be watched is left alone. */
static int open_passive(struct run *m, const struct occupancy *occupancy, struct error *err)
{
	struct run_engine *part = &m->passive;
	bool was_asked_for = run_is_passive(m->request);

	if (!was_asked_for)
		prefer_pinned_threads(m, occupancy);

	int rc = part->engine->open(&part->state, &m->setup, &part->queues, &m->result->noise, err);
	part->is_open = rc == 0;
	if (was_asked_for)
		return rc < 0 ? error_wrap(err, rc, "watching passively needs tracing") : 0;
	if (part->is_open)
		return note_occupants(m) < 0 ? error_no_memory(err) : 0;
	FOR_EACH(queue, part->queues.queues, part->queues.count) {
		struct noise_cpu *cpu = queue->result;

		occupancy_explain(occupancy, cpu->cpu, cpu->not_measured,
				  sizeof(cpu->not_measured));
		STR_COPY(cpu->engine, m->active.engine->name);
	}
	rc = result_add_note(m->result, "%s could not be watched passively either: %s.",
			     cpuset_label(&part->queues.cpus).text, err->text);
	return rc < 0 ? error_no_memory(err) : 0;
}

/* A loop that reads a slow clock would report its own reads as gaps, and a coarse clock its steps.
 */
static int heed_clock_source(struct run *m)
{
	struct clock_source source = clock_source_read(&m->host);
	bool is_in_loop = noise_engine_has(m->active.engine, NOISE_TRAIT_OWN_LOOP) &&
			  m->active.queues.count && !trace_clock_counter_is_trusted(&m->host);
	uint64_t least_ns = clock_source_least_threshold_ns(&source);

	if ((is_in_loop || source.moves_with_tick) && least_ns > m->setup.options.threshold_ns) {
		m->setup.options.threshold_ns = least_ns;
		return result_add_note(
			m->result,
			"The clock source%s%s is slow: two reads are %s apart. So "
			"the threshold was raised to %s, and shorter gaps went unseen.",
			source.name[0] ? " " : "", source.name, duration_label(source.step_ns).text,
			duration_label_exact(least_ns).text);
	}
	if (!source.needs_system_call)
		return 0;
	return result_add_note(m->result,
			       "The clock source %s is slow: two reads are %s apart. Each traced "
			       "event reads it, and so does every program that asks for the time.",
			       source.name, duration_label(source.step_ns).text);
}

static void describe_setup(const struct run *m)
{
	const struct noise_setup *setup = &m->setup;
	struct noise_result *noise = &m->result->noise;
	AUTO_BUF struct buf priority = { 0 };

	noise_result_name_engine(noise);
	noise->workload.pid = setup->options.passive.pid;
	noise->threshold_ns = setup->options.threshold_ns;
	if (noise_setup_priority(setup) && m->active.queues.count)
		priority_format(noise_setup_priority(setup), &priority);
	STR_COPY(noise->loop.priority, buf_str(&priority));
}

/* A probe inherits what chrt or nice gave us, and that must be handled and reported like -P. */
static void choose_priority(struct run *m)
{
	struct noise_loop_options *loop = &m->setup.options.loop;

	if (!loop->has_priority && !run_is_passive(m->request) &&
	    noise_engine_has(m->active.engine, NOISE_TRAIT_OWN_LOOP))
		loop->has_priority = priority_is_inherited(&loop->priority);
}

/* Looks at the CPUs, and chooses those to measure and those to run on. */
static int make_plan(struct run *m, struct occupancy *occupancy, struct cpu_selection *plan,
		     struct error *err)
{
	const struct run_request *request = m->request;
	bool may_probe = !request->options.loop.is_forced && !run_is_passive(request);
	bool is_realtime = noise_setup_priority(&m->setup) &&
			   priority_outranks_ordinary(noise_setup_priority(&m->setup));
	struct cpuset likely =
		cpuset_is_empty(&request->cpus.measured) ? m->host.quiet : request->cpus.measured;
	struct cpu_select_limits limits = { 0 };

	if (request->cpus.keeps_affinity) {
		*plan = (struct cpu_selection){ request->cpus.measured,
						request->cpus.housekeeping };
		if (!may_probe)
			return 0;
	}

	int rc = request->cpus.keeps_affinity ? 0 : cpu_select_read_limits(&limits, err);
	if (rc < 0)
		return rc;
	if (occupancy_sample(&m->host, &m->tasks, may_probe ? LOOK_NS : FORCED_LOOK_NS, occupancy) <
		    0 ||
	    occupancy_judge(occupancy, &likely, is_realtime) < 0)
		return error_no_memory(err);
	if (request->cpus.keeps_affinity)
		return 0;
	limits.occupied = occupancy->occupied;
	limits.rt_busy = occupancy->rt_busy;
	if (request->options.passive.pid)
		task_for_family(&m->tasks, request->options.passive.pid, place_thread,
				&(struct workload){ &m->tasks, &limits });
	rc = cpu_select(request, &m->host, &limits, plan, err);
	if (rc < 0)
		return rc;
	if (occupancy_judge(occupancy, &plan->cpus, is_realtime) < 0)
		return error_no_memory(err);
	rc = cpuset_set_affinity(0, &plan->housekeeping);
	if (rc < 0)
		return error_system(err, -rc, "cannot move to %s",
				    cpuset_label(&plan->housekeeping).text);
	return 0;
}

int run_set_up(struct run *m, struct error *err)
{
	const struct run_request *request = m->request;
	AUTO_OCCUPANCY struct occupancy occupancy = { 0 };
	struct cpu_selection plan;
	int rc = host_read(request->root, &m->host, err);

	if (rc < 0)
		return rc;
	host_choose_quiet(&m->host, request->cpus.quiet);
	m->tasks = task_view_read(request->root);
	m->setup = (struct noise_setup){
		.host = &m->host,
		.tasks = &m->tasks,
		.options = request->options,
		.warms_up = request->warm_up_ns > 0,
		.wakes_reader = request->hooks.wait_for_rings && run_is_passive(request),
		.no_tracefs = m->no_tracefs.text,
	};
	rc = choose_engine(m, err);
	if (rc < 0)
		return rc;
	choose_priority(m);
	rc = make_plan(m, &occupancy, &plan, err);
	if (rc < 0)
		return rc;
	m->has_default_cpus = plan.has_default_cpus;
	m->setup.housekeeping = plan.housekeeping;
	if (add_cpus(m, &plan.cpus, &occupancy) < 0 || heed_clock_source(m) < 0)
		return error_no_memory(err);
	m->setup.is_mixed = m->active.queues.count && m->passive.queues.count;
	rc = outrank_measurers(m, err);
	describe_setup(m);
	return rc == 0 && m->passive.queues.count ? open_passive(m, &occupancy, err) : rc;
}
