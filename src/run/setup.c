/* Sets a run up: which engine measures which CPU, and where quietcore itself runs. */

#include <sched.h>
#include <string.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/idle.h"
#include "host/preemption.h"
#include "noise/stream/workload.h"
#include "result/owner_table.h"
#include "run/cpu_select.h"
#include "run/internal.h"
#include "run/occupancy.h"
#include "run/stacks.h"
#include "trace/clock_source.h"

#define OCCUPANCY_CHECK_NS (200 * NS_PER_MS)
/* Without probes to place, the check only has to find a CPU that would starve the reader. */
#define SHORT_OCCUPANCY_CHECK_NS (60 * NS_PER_MS)
#define NAMED_OCCUPANTS 8

/* A reader that shares a CPU with a real-time loop must outrank it, or it would never run. */
static int outrank_measurers(struct run *run, struct error *err)
{
	struct priority *priority = &run->setup.options.loop.priority;

	if (!priority_is_realtime(priority) || run->setup.options.sleep.period_ns ||
	    !cpuset_overlaps(&run->setup.housekeeping, &run->active.queues.targets.cpus))
		return 0;
	if (run->request->hooks.may_block)
		return error_set(err, EINVAL,
				 "-P: real-time measuring threads on every CPU would block the "
				 "work that the continue action, or a hist trigger after a "
				 "warm-up, needs during the run; leave a CPU out of -c");
	/* At that priority, the reader must keep off a workload's CPUs just as a probe does. */
	run->setup.housekeeping =
		cpuset_minus(&run->setup.housekeeping, &run->passive.queues.targets.cpus);
	if (run->passive.queues.count)
		cpuset_set_affinity(0, &run->setup.housekeeping);
	if (priority->level == 99) {
		priority->level--;
		if (result_add_note(run->result,
				    "The priority was 98, not 99: quietcore shared a measured CPU, "
				    "and had to run above the measuring thread.") < 0)
			return error_no_memory(err);
	}
	return priority_apply(
		&(struct priority){ .policy = SCHED_FIFO, .level = priority->level + 1 }, 0, err);
}

static int choose_engine(struct run *run, struct error *err)
{
	const struct noise_engine *wanted = run->request->engine;
	AUTO_BUF struct buf left = { 0 };

	if (run->request->tracefs) {
		run->setup.tracefs = run->request->tracefs;
	} else if (tracefs_open(run->host.root, &run->tracefs, &run->no_tracefs) == 0) {
		run->setup.tracefs = &run->tracefs;
		tracefs_cleanup(&run->tracefs, &run->tasks, &left);
	} else if (run->request->trace_snapshot) {
		return error_set(err, EACCES, "-t: %.400s", run->no_tracefs.text);
	}
	if (!wanted || run_is_passive(run->request))
		return 0;

	struct error why = run->no_tracefs;
	if (!wanted->check ||
	    (run->setup.tracefs &&
	     wanted->check(run->setup.tracefs, &run->tasks, &run->setup.options, &why) == 0)) {
		run->active.ops = wanted;
		return 0;
	}
	if (!run->request->may_use_default_engine)
		return error_set(err, ENOTSUP, "the %s engine cannot run: %.400s", wanted->name,
				 why.text);
	if (result_add_note(run->result, "The %s engine was used in place of the %s: %s.",
			    run->active.ops->name, wanted->name, why.text) < 0)
		return error_no_memory(err);
	return 0;
}

struct workload {
	const struct task_view *tasks;
	const struct noise_picked_threads *picked;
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
	if (workload_picks(workload->picked, &(struct task_ids){ .tid = id }, task->name))
		cpuset_add(&limits->workload_used, task->cpu);
}

static int add_cpus(struct run *run, const struct cpuset *cpus, const struct occupancy *occupancy)
{
	struct noise_result *noise = &run->result->noise;
	bool is_passive = run_is_passive(run->request);
	bool checks_occupancy = !is_passive && !run->request->options.loop.is_forced;

	CPUSET_FOR_EACH(number, cpus) {
		struct noise_cpu *cpu = ARRAY_PUSH(noise->cpus, noise->cpu_count);
		bool is_watched = is_passive ||
				  (checks_occupancy && cpuset_has(&occupancy->occupied, number));

		if (!cpu)
			return -ENOMEM;
		cpu->cpu = number;
		STR_COPY(cpu->engine, (is_watched ? &run->passive : &run->active)->ops->name);
		if (checks_occupancy && is_watched)
			STR_COPY(cpu->passive.occupied,
				 occupancy_occupant(occupancy, number)->reason);
		else if (checks_occupancy)
			occupancy_explain(occupancy, number, cpu->not_measured,
					  sizeof(cpu->not_measured));
	}
	FOR_EACH(engine, run->engines, ARRAY_SIZE(run->engines))
		if (cpu_queues_init(&engine->queues, noise, engine->ops->name,
				    &run->request->hooks.observer) < 0)
			return -ENOMEM;
	return 0;
}

static int note_occupants(struct run *run)
{
	const struct cpu_queues *queues = &run->passive.queues;
	struct cpuset rest = queues->targets.cpus;

	FOR_EACH(queue, queues->queues, MIN(queues->count, NAMED_OCCUPANTS)) {
		cpuset_remove(&rest, queue->cpu);
		if (result_add_note(run->result,
				    "Other work occupied CPU %d: %s. So that work was watched "
				    "passively. To run a probe there anyway, use --force.",
				    queue->cpu, queue->result->passive.occupied) < 0)
			return -ENOMEM;
	}
	if (cpuset_is_empty(&rest))
		return 0;
	return result_add_note(run->result,
			       "Other work occupied %s as well; --json has each reason.",
			       cpuset_label(&rest).text);
}

/* The pinned thread that kept the probe off a CPU is the one that the user cares about. */
static void prefer_pinned_threads(struct run *run, const struct occupancy *occupancy)
{
	FOR_EACH(queue, run->passive.queues.queues, run->passive.queues.count) {
		pid_t id = occupancy_occupant(occupancy, queue->cpu)->pinned_id;

		if (run->tasks.has_host_ids)
			queue->preferred.host_tid = id;
		else if (run->tasks.has_our_ids)
			queue->preferred.tid = id;
	}
}

static int note_cgroup_v1(struct run *run)
{
	const char *folder = run->setup.options.passive.cgroup;

	if (!folder || kfile_exists(run->host.root, "%s/cgroup.threads", folder))
		return 0;
	return result_add_note(
		run->result,
		"On cgroup v1, a thread may go unseen if it is moved into the cgroup "
		"and exits within a fraction of a second%s.",
		run->tasks.in_pid_namespace ? ", or is outside our PID namespace" : "");
}

/* An occupied CPU that cannot be watched is left alone, unless the user insists on a source. */
static int open_passive(struct run *run, const struct occupancy *occupancy, struct error *err)
{
	struct run_engine *engine = &run->passive;
	bool was_asked_for = run_is_passive(run->request);

	if (!was_asked_for)
		prefer_pinned_threads(run, occupancy);

	int rc = engine->ops->open(&engine->state, &run->setup, &engine->queues,
				   &run->result->noise, err);
	engine->is_open = rc == 0;
	if (was_asked_for && rc < 0)
		return error_wrap(err, rc, "watching passively needs tracing");
	if (was_asked_for)
		return note_cgroup_v1(run) < 0 ? error_no_memory(err) : 0;
	if (engine->is_open)
		return note_occupants(run) < 0 ? error_no_memory(err) : 0;
	if (run->setup.options.source != TRACE_SOURCE_AUTO)
		return rc;
	FOR_EACH(queue, engine->queues.queues, engine->queues.count) {
		struct noise_cpu *cpu = queue->result;

		occupancy_explain(occupancy, cpu->cpu, cpu->not_measured,
				  sizeof(cpu->not_measured));
		STR_COPY(cpu->engine, run->active.ops->name);
	}
	rc = result_add_note(run->result, "%s could not be watched passively either: %s.",
			     cpuset_label(&engine->queues.targets.cpus).text, err->text);
	return rc < 0 ? error_no_memory(err) : 0;
}

/*
 * With a slow clock, a loop would report its own reads as gaps. With a coarse clock, every step of
 * the clock would be a gap.
 */
static int check_clock_source(struct run *run)
{
	struct clock_source source = clock_source_read(&run->host);
	bool is_in_loop = noise_engine_has(run->active.ops, NOISE_TRAIT_OWN_LOOP) &&
			  run->active.queues.count && !trace_clock_counter_is_trusted(&run->host);
	uint64_t least_ns = clock_source_least_threshold_ns(&source);

	if ((is_in_loop || source.moves_with_tick) && least_ns > run->setup.options.threshold_ns) {
		run->setup.options.threshold_ns = least_ns;
		return result_add_note(
			run->result,
			"The clock source%s%s is slow: two reads are %s apart. So "
			"the threshold was raised to %s, and shorter gaps went unseen.",
			source.name[0] ? " " : "", source.name, duration_label(source.step_ns).text,
			duration_label_exact(least_ns).text);
	}
	if (!source.needs_system_call)
		return 0;
	return result_add_note(run->result,
			       "The clock source %s is slow: two reads are %s apart. Each traced "
			       "event reads it, and so does every program that asks for the time.",
			       source.name, duration_label(source.step_ns).text);
}

static void describe_setup(const struct run *run)
{
	const struct noise_setup *setup = &run->setup;
	struct noise_result *noise = &run->result->noise;
	AUTO_BUF struct buf priority = { 0 }, picked = { 0 };

	noise_result_name_engine(noise);
	noise->workload.pid = setup->options.passive.pid;
	if (setup->options.passive.cgroup) {
		STR_COPY(noise->workload.cgroup,
			 cgroup_path_of_folder(run->host.root, setup->options.passive.cgroup));
		owner_of_cgroup(&run->tasks, noise->workload.cgroup, &noise->workload.owner);
	}
	noise->threshold_ns = setup->options.threshold_ns;
	noise->gap_limit_ns = setup->options.gap_limit_ns;
	if (run->passive.queues.count)
		noise->stall_limit_ns = setup->options.passive.stall_limit_ns;
	noise->latency_limit_ns = setup->options.passive.latency_limit_ns;
	FOR_EACH(word, setup->options.passive.picked.words, setup->options.passive.picked.count)
		buf_printf(&picked, "%s%s", picked.length ? ", " : "", *word);
	STR_COPY(noise->workload.picked, buf_str(&picked));
	if (noise_setup_priority(setup) && run->active.queues.count)
		priority_format(noise_setup_priority(setup), &priority);
	STR_COPY(noise->loop.priority, buf_str(&priority));
}

/* A probe inherits what chrt or nice gave us, and that must be handled and reported like -P. */
static int choose_priority(struct run *run)
{
	const struct priority urgent = { SCHED_FIFO, NOISE_SLEEP_PRIORITY };
	struct noise_loop_options *loop = &run->setup.options.loop;

	if (loop->has_priority || run_is_passive(run->request))
		return 0;
	if (noise_engine_has(run->active.ops, NOISE_TRAIT_OWN_LOOP))
		loop->has_priority = priority_is_inherited(&loop->priority);
	if (!noise_engine_has(run->active.ops, NOISE_TRAIT_SLEEPS))
		return 0;
	loop->has_priority = true;
	if (priority_is_permitted(&urgent)) {
		loop->priority = urgent;
		return 0;
	}
	priority_read(0, &loop->priority);
	return result_add_note(run->result, RUN_NOTE_NO_REALTIME);
}

/* The kernel's tracer times a wake-up's interrupt and switch itself. Our probe needs all events. */
static void choose_depth(struct run *run)
{
	bool is_tracer = noise_engine_has(run->active.ops, NOISE_TRAIT_KERNEL_TRACER);

	if (run->setup.options.sleep.period_ns && run->setup.options.depth == NOISE_COUNTS)
		run->setup.options.depth = is_tracer ? NOISE_GAPS : NOISE_CAUSES;
}

/* Both decide how soon a CPU wakes, so they are part of the result. */
static int describe_sleep_conditions(struct run *run)
{
	int32_t request_us;

	if (!run->setup.options.sleep.period_ns)
		return 0;
	run->result->noise.loop.period_ns = run->setup.options.sleep.period_ns;
	STR_COPY(run->result->noise.loop.preemption, preemption_read(&run->host).model);
	if (!idle_read_request(run->host.root, &request_us))
		return 0;
	return result_add_note(run->result,
			       "A request in " IDLE_REQUEST_FILE
			       " allowed only idle states that are left within %d us.",
			       request_us);
}

static bool may_probe(const struct run_request *request)
{
	return !request->options.loop.is_forced && !run_is_passive(request);
}

static int judge_occupancy(const struct run *run, struct occupancy *occupancy,
			   const struct cpuset *probed, struct error *err)
{
	const struct priority *priority = noise_setup_priority(&run->setup);
	enum occupancy_probe probe = OCCUPANCY_ORDINARY_PROBE;

	if (run->setup.options.sleep.period_ns)
		probe = OCCUPANCY_SLEEPING_PROBE;
	else if (priority && priority_outranks_ordinary(priority))
		probe = OCCUPANCY_REALTIME_PROBE;
	return occupancy_judge(occupancy, probed, probe) < 0 ? error_no_memory(err) : 0;
}

/* The CPUs may not be chosen yet, so this judges by those that are likely to be. */
static int check_occupancy(struct run *run, struct occupancy *occupancy, struct error *err)
{
	const struct cpuset *measured = &run->request->cpus.measured;
	uint64_t for_ns = may_probe(run->request) ? OCCUPANCY_CHECK_NS : SHORT_OCCUPANCY_CHECK_NS;

	if (occupancy_sample(&run->host, &run->tasks, for_ns, occupancy) < 0)
		return error_no_memory(err);
	return judge_occupancy(run, occupancy,
			       cpuset_is_empty(measured) ? &run->host.quiet : measured, err);
}

/* Checks which CPUs are occupied, chooses those to measure, and moves to the housekeeping CPUs. */
static int select_cpus(struct run *run, struct occupancy *occupancy,
		       struct cpu_selection *selection, struct error *err)
{
	const struct run_request *request = run->request;
	struct cpu_select_limits limits = { 0 };

	if (request->cpus.keeps_affinity) {
		*selection = (struct cpu_selection){ request->cpus.measured,
						     request->cpus.housekeeping };
		return may_probe(request) ? check_occupancy(run, occupancy, err) : 0;
	}

	int rc = cpu_select_read_limits(&limits, err);
	if (rc < 0)
		return rc;
	rc = check_occupancy(run, occupancy, err);
	if (rc < 0)
		return rc;
	limits.occupied = occupancy->in_use;
	limits.rt_busy = occupancy->rt_busy;
	workload_for_each_thread(
		&request->options.passive, &run->tasks, place_thread,
		&(struct workload){ &run->tasks, &request->options.passive.picked, &limits });
	rc = cpu_select(request, &run->host, &limits, selection, err);
	if (rc < 0)
		return rc;
	rc = judge_occupancy(run, occupancy, &selection->cpus, err);
	if (rc < 0)
		return rc;
	rc = cpuset_set_affinity(0, &selection->housekeeping);
	if (rc < 0)
		return error_system(err, -rc, "cannot move to %s",
				    cpuset_label(&selection->housekeeping).text);
	return 0;
}

int run_set_up(struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	AUTO_OCCUPANCY struct occupancy occupancy = { 0 };
	struct cpu_selection selection;
	int rc = host_read(request->root, &run->host, err);

	if (rc < 0)
		return rc;
	host_choose_quiet(&run->host, request->cpus.quiet);
	run->tasks = task_view_read(request->root);
	run->result->noise.owner_table = owner_table_new(&run->tasks);
	if (!run->result->noise.owner_table)
		return error_no_memory(err);
	run->setup = (struct noise_setup){
		.host = &run->host,
		.tasks = &run->tasks,
		.options = request->options,
		.warms_up = request->warm_up_ns > 0,
		.wakes_reader = request->hooks.wait_for_rings && run_is_passive(request),
		.no_tracefs = run->no_tracefs.text,
		.observer = request->hooks.observer,
	};
	rc = choose_engine(run, err);
	if (rc < 0)
		return rc;
	choose_depth(run);
	if (choose_priority(run) < 0 || describe_sleep_conditions(run) < 0)
		return error_no_memory(err);
	rc = select_cpus(run, &occupancy, &selection, err);
	if (rc < 0)
		return rc;
	run->has_default_cpus = selection.has_default_cpus;
	run->setup.housekeeping = selection.housekeeping;
	if (add_cpus(run, &selection.cpus, &occupancy) < 0 || check_clock_source(run) < 0)
		return error_no_memory(err);
	run->setup.is_mixed = run->active.queues.count && run->passive.queues.count;
	rc = outrank_measurers(run, err);
	if (rc < 0)
		return rc;
	run_stacks_open(&run->setup, run->active.queues.count ? run->active.ops : NULL,
			run->passive.queues.count, &run->result->noise);
	describe_setup(run);
	return run->passive.queues.count ? open_passive(run, &occupancy, err) : 0;
}
