/* The table of why's flags, and the checks of how they go together. */
#include "cli/why_flags.h"

#include "base/outfile.h"
#include "cli/values.h"
#include "run/recorder/store.h"

#define KEPT_FILES "the " TEXT_OF(RECORDER_STORE_LIMIT) " longest gaps are kept"
#define AT(member) offsetof(struct why, member)

const struct cli_flag why_flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus.measured),
	  "the CPUs to measure, like 1,3-5 (default: the isolated CPUs, or else all but one "
	  "core)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "how long to measure, like 500ms, 30, 1m30s or 2d (default: 5s, or until COMMAND ends, "
	  "or with --record-above until Ctrl-C)" },
	{ 'T', "threshold", "US", parse_gap, AT(request.options.threshold_ns),
	  "the shortest gap that counts, in microseconds (default: 1)" },
	{ 'P', "priority", "PRIORITY", parse_priority, AT(request),
	  "the measuring threads' scheduling policy: o:NICE (ordinary), f:N (FIFO), r:N (round "
	  "robin) or d:RUNTIME:PERIOD (deadline); with --period, the default is f:" TEXT_OF(
		  NOISE_SLEEP_PRIORITY) },
	PERIOD_FLAG(AT(request.options.sleep.period_ns)),
	{ 'H', "house-keeping", "CPUS", parse_cpus, AT(request.cpus.housekeeping),
	  "the CPUs on which quietcore does its own work" },
	{ 0, "warm-up", "TIME", parse_time, AT(request.warm_up_ns),
	  "run the busy loop for this long before measuring" },
	{ 0, "engine", "ENGINE", parse_engine, AT(request.engine),
	  "whose busy loop to run: probe (quietcore's, the default) or tracer (the kernel's "
	  "osnoise tracer, or with --period its timerlat tracer)" },
	{ 0, "force", NULL, parse_switch, AT(request.options.loop.is_forced),
	  "run the busy loop even on CPUs that are in use, and at a real-time priority even beside "
	  "a pinned thread; this takes time from that work" },
	{ 0, "passive", NULL, parse_switch, AT(is_passive),
	  "trace the busiest thread on each CPU instead of running a busy loop" },
	{ 'p', "pid", "PID|NAME", parse_process, AT(process),
	  "trace this process, its threads and its children instead of running a busy loop" },
	THREAD_FLAG(AT(request.options.passive.picked)),
	{ 0, "cgroup", "PATH", parse_path, AT(cgroup),
	  "trace all threads of this cgroup and of its descendants, like /system.slice/db.service",
	  CLI_ADDED_0_2 },
	{ 0, "job", "ID", parse_path, AT(job),
	  "trace all threads that this Slurm job has on this machine", CLI_ADDED_0_2 },
	SOURCE_FLAG(AT(request.options.source)),
	{ 0, "stacks-above", "US", parse_gap, AT(request.options.stacks_above_ns),
	  "take the call stacks of what holds a CPU for longer than this; each one makes its gap "
	  "some microseconds longer (default: " TEXT_OF(DEFAULT_STACKS_ABOVE_US) ")",
	  CLI_ADDED_0_2 },
	{ 0, "no-stacks", NULL, parse_switch, AT(takes_no_stacks), "take no call stacks",
	  CLI_ADDED_0_2 },
	{ 0, "max-gap", "US", parse_gap, AT(max_gap_ns),
	  "pass or fail the run: exit with 0 if no gap is longer than this, 2 if one is, and 1 "
	  "if a gap may have been missed" },
	{ 0, "max-stall", "US", parse_gap, AT(max_stall_ns),
	  "the same for the watched threads' stalls, which also include locks, page faults, I/O "
	  "and system calls; with it, --record-above saves stalls",
	  CLI_ADDED_0_2 },
	{ 0, "max-latency", "US", parse_gap, AT(max_latency_ns),
	  "the same for wake-ups from timers: those of --period, or of the watched threads",
	  CLI_ADDED_0_2 },
	{ 0, "syscalls", NULL, parse_switch, AT(request.options.passive.traces_calls),
	  "time the watched threads' system calls exactly, and not by ticks; this slows every "
	  "system call on the machine",
	  CLI_ADDED_0_2 },
	{ 0, "on-spike", "COMMAND", parse_path, AT(on_spike.text),
	  "run this shell command for a gap or stall above --record-above, or else above its "
	  "limit, with the facts in QUIETCORE_SPIKE_* variables",
	  CLI_ADDED_0_2 },
	{ 0, "record-above", "US", parse_gap, AT(above_ns),
	  "save a result file for each gap that is longer than this, and one on "
	  "SIGUSR1; " KEPT_FILES },
	{ 0, "out", "DIR", parse_output_path, AT(out),
	  "the folder for the files of --record-above" },
	{ 0, "json", "FILE", parse_output_path, AT(json),
	  "also save the result, for quietcore report; - prints it instead of the report, and "
	  "{host} stands for this machine's name" },
	{ 0 },
};

uint64_t why_gap_spike_ns(const struct why *why)
{
	/* With both flags, every gap is a part of some stall that is recorded. */
	if (why->max_stall_ns && why->above_ns)
		return 0;
	if (why->request.options.sleep.period_ns)
		return why->above_ns ?: why->max_latency_ns;
	return why->above_ns ?: why->max_gap_ns;
}

uint64_t why_stall_spike_ns(const struct why *why)
{
	return why->max_stall_ns ? why->above_ns ?: why->max_stall_ns : 0;
}

static int check_limit(const struct why *why, const char *flag, uint64_t limit_ns,
		       struct error *err)
{
	if (limit_ns && limit_ns < why->request.options.threshold_ns)
		return error_set(err, EINVAL,
				 "%s is below the threshold of %s, so a gap that exceeds it could "
				 "be missed; lower -T",
				 flag,
				 duration_label_exact(why->request.options.threshold_ns).text);
	return 0;
}

/* The first given flag that only makes sense with a measuring thread, or NULL. */
static const char *find_loop_flag(const struct run_request *request)
{
	if (request->options.sleep.period_ns)
		return "--period";
	if (request->options.loop.has_priority)
		return "-P";
	if (request->options.loop.is_forced)
		return "--force";
	if (noise_engine_has(request->engine, NOISE_TRAIT_KERNEL_TRACER))
		return "--engine";
	return NULL;
}

/* What the user gave to name a workload, after `skipped` others, or NULL. */
static const char *find_workload_flag(const struct why *why, char **program, int skipped)
{
	const char *const given[] = { why->process ? "-p" : NULL, why->cgroup ? "--cgroup" : NULL,
				      why->job ? "--job" : NULL, program ? "a command" : NULL };

	FOR_EACH(flag, given, ARRAY_SIZE(given))
		if (*flag && skipped-- == 0)
			return *flag;
	return NULL;
}

const char *why_passive_flag(const struct why *why, char **program)
{
	const char *flag = find_workload_flag(why, program, 0);

	return !flag && why->is_passive ? "--passive" : flag;
}

static bool prints_json(const struct why *why)
{
	return why->json && str_equal(why->json, "-");
}

bool why_prints_a_file(const struct why *why)
{
	return prints_json(why) || exports_count_printed(&why->exports) > 0;
}

static int check_files(const struct why *why, char **program, struct error *err)
{
	int rc = exports_check(&why->exports, prints_json(why), err);

	if (rc < 0)
		return rc;
	if (program && why_prints_a_file(why))
		return error_set(err, EINVAL,
				 "standard output is the command's; name a file instead of -");
	if (!why->json)
		return 0;
	return outfile_check(why->json, err);
}

static int check_tracing(const struct why *why, struct error *err)
{
	const struct run_request *request = &why->request;

	if (request->options.stacks_above_ns && why->takes_no_stacks)
		return error_set(err, EINVAL,
				 "give either --stacks-above or --no-stacks, not both");
	if (request->options.stacks_above_ns &&
	    noise_engine_has(request->engine, NOISE_TRAIT_OWN_EVENTS))
		return error_set(err, EINVAL,
				 "--stacks-above cannot be used with --engine tracer, which takes "
				 "no stacks; use --engine probe");
	return check_source(request, err);
}

static int check_stall_flags(const struct why *why, char **program, struct error *err)
{
	const struct noise_options *options = &why->request.options;
	static const char workloads[] = "-p, --cgroup, --job or a command";

	if (options->passive.picked.count && !find_workload_flag(why, program, 0))
		return error_set(err, EINVAL,
				 "--thread picks among a workload's threads; give %s too",
				 workloads);
	if ((why->max_stall_ns || options->passive.traces_calls) && !why_passive_flag(why, program))
		return error_set(err, EINVAL, "%s is about a real program's threads; give %s too",
				 why->max_stall_ns ? "--max-stall" : "--syscalls", workloads);
	if (options->passive.traces_calls && options->source == TRACE_SOURCE_PERF)
		return error_set(err, EINVAL, "--syscalls needs the BPF source, not --source perf");
	if (why->on_spike.text && !why_gap_spike_ns(why) && !why_stall_spike_ns(why))
		return error_set(
			err, EINVAL,
			"--on-spike needs a length from which a spike counts; give --max-gap, "
			"--max-stall, --record-above, or --max-latency with --period");
	return check_limit(why, "--max-stall", why->max_stall_ns, err);
}

static int check_latency_flags(const struct why *why, char **program, struct error *err)
{
	uint64_t period_ns = why->request.options.sleep.period_ns;

	if (period_ns && why->max_gap_ns)
		return error_set(err, EINVAL,
				 "--max-gap cannot be used with --period, which times wake-ups; "
				 "give --max-latency");
	if (why->max_latency_ns && !period_ns && !find_workload_flag(why, program, 0))
		return error_set(err, EINVAL,
				 "--max-latency is about wake-ups from timers; give --period, or "
				 "name a program with -p, --cgroup, --job or a command");
	if (period_ns && why->request.duration_ns && why->request.duration_ns < 2 * period_ns)
		return error_set(err, EINVAL, "-d must be at least twice as long as --period");
	return check_limit(why, "--max-latency", why->max_latency_ns, err);
}

int why_check_flags(const struct why *why, char **program, struct error *err)
{
	const char *loop_flag = find_loop_flag(&why->request);
	const char *passive_flag = why_passive_flag(why, program);
	const char *second_workload = find_workload_flag(why, program, 1);

	if (second_workload)
		return error_set(err, EINVAL, "give either %s or %s, not both", passive_flag,
				 second_workload);
	if (loop_flag && passive_flag)
		return error_set(err, EINVAL,
				 "%s cannot be used with %s: passive mode has no measuring thread",
				 loop_flag, passive_flag);
	if (!why->above_ns != !why->out)
		return error_set(err, EINVAL,
				 "--record-above and --out go together; give both or neither");

	int rc = check_tracing(why, err);
	if (rc < 0)
		return rc;
	rc = check_stall_flags(why, program, err);
	if (rc < 0)
		return rc;
	rc = check_latency_flags(why, program, err);
	if (rc < 0)
		return rc;
	rc = check_limit(why, "--max-gap", why->max_gap_ns, err);
	if (rc < 0)
		return rc;
	rc = check_limit(why, "--record-above", why->above_ns, err);
	if (rc < 0)
		return rc;
	return check_files(why, program, err);
}

void why_set_limits(struct why *why)
{
	struct noise_options *options = &why->request.options;
	const uint64_t limits_ns[] = { why->max_gap_ns, why->max_stall_ns, why->max_latency_ns,
				       why->above_ns };

	FOR_EACH(limit_ns, limits_ns, ARRAY_SIZE(limits_ns))
		if (*limit_ns)
			options->passive.limit_ns =
				MIN(*limit_ns, options->passive.limit_ns ?: UINT64_MAX);
	options->gap_limit_ns = why->max_gap_ns ?: why->max_stall_ns ?: why->max_latency_ns ?: why->above_ns;
	options->passive.stall_limit_ns = why->max_stall_ns ?: options->gap_limit_ns;
	options->passive.latency_limit_ns = why->max_latency_ns;
	if (why->above_ns || why->on_spike.text)
		options->passive.report_stalls_above_ns = why_stall_spike_ns(why);
}
