/* The commands osnoise hist, osnoise top and hwnoise: their own flags, and their limits. */

#include "base/log.h"
#include "base/signals.h"
#include "cli/rtla_run.h"
#include "cli/values.h"

#define TRACE_FILE "osnoise_trace.txt"
#define MIN_RUNTIME_US 100
#define MAX_PERIOD_US 10000000

struct osnoise_options {
	struct rtla_options rtla;
	bool is_hwnoise;
	uint64_t stop_ns, stop_total_ns; /* the limits of -s and -S; 0 is off */
};

COUNT_PARSER(parse_span, MIN_RUNTIME_US, MAX_PERIOD_US, NS_PER_US)
COUNT_PARSER(parse_threshold, 0, NOISE_MAX_THRESHOLD_US, NS_PER_US)

static int parse_auto(const char *text, void *place, struct error *err)
{
	struct osnoise_options *options = place;

	options->rtla.request.options.threshold_ns = NS_PER_US;
	rtla_parse_trace(NULL, &options->rtla.trace_file, err);
	return rtla_parse_limit(text, &options->stop_ns, err);
}

#define AT(member) offsetof(struct osnoise_options, member)

static const struct cli_flag osnoise_flags[] = {
	{ 'p', "period", "US", parse_span, AT(rtla.request.options.loop.period_ns),
	  "the time from the start of one period to the next (default: 1000000)" },
	{ 'r', "runtime", "US", parse_span, AT(rtla.request.options.loop.runtime_ns),
	  "how much of each period is measured (default: 1000000; for hwnoise 750000)" },
	{ 'T', "threshold", "US", parse_threshold, AT(rtla.request.options.threshold_ns),
	  "the shortest interruption that counts as a sample (default: 1)" },
	{ 's', "stop", "US", rtla_parse_limit, AT(stop_ns),
	  "stop, with exit status 2, if a sample is longer than this" },
	{ 'S', "stop-total", "US", rtla_parse_limit, AT(stop_total_ns),
	  "stop, with exit status 2, if a period has more noise than this" },
	{ 'a', "auto", "US", parse_auto, 0, "short for -s US -T 1 -t" },
	{ 't', "trace", "[FILE]", rtla_parse_trace, AT(rtla.trace_file),
	  "record a kernel trace, and save it when -s or -S stops the run "
	  "(default: " TRACE_FILE ")" },
	{ 0, "engine", "ENGINE", parse_engine, AT(rtla.request.engine),
	  "tracer (the kernel's osnoise tracer) or probe (a loop in user space, for any "
	  "kernel); the default is the tracer if the kernel has it" },
	{ 0 },
};

/* Those that hwnoise lacks, as it cannot use the probe. */
static const struct cli_flag osnoise_probe_flags[] = {
	{ 0, "source", "SOURCE", parse_source, AT(rtla.request.options.source),
	  "where the probe gets the kernel's events from: bpf, perf (perf's ring buffers), or auto "
	  "(the default); bpf and perf imply --engine probe",
	  CLI_ADDED_0_2 },
	{ 0 },
};

/*
 * Whichever of the period and the runtime was not given adapts to the other. With interrupts off,
 * a quarter of the period is left for handling them.
 */
static int complete_period(struct run_request *request, struct error *err)
{
	uint64_t quarters = request->options.loop.disables_irqs ? 3 : 4;
	uint64_t period_us = request->options.loop.period_ns / NS_PER_US;
	uint64_t runtime_us = request->options.loop.runtime_ns / NS_PER_US;

	if (period_us && runtime_us > period_us)
		return error_set(err, EINVAL, "-r/--runtime %ju is longer than -p/--period %ju",
				 (uintmax_t)runtime_us, (uintmax_t)period_us);
	if (!period_us)
		period_us = runtime_us > 1000000 ? MIN(runtime_us * 4 / quarters, MAX_PERIOD_US)
						 : 1000000;
	if (!runtime_us)
		runtime_us = MIN(period_us, 1000000) * quarters / 4;
	request->options.loop.period_ns = period_us * NS_PER_US;
	request->options.loop.runtime_ns = runtime_us * NS_PER_US;
	return 0;
}

static int choose_engine(struct osnoise_options *options, struct error *err)
{
	struct run_request *request = &options->rtla.request;

	if (options->is_hwnoise) {
		if (request->engine &&
		    !noise_engine_has(request->engine, NOISE_TRAIT_CAN_DISABLE_IRQS))
			return error_set(err, EINVAL,
					 "--engine: hwnoise needs the tracer; only the kernel can "
					 "keep interrupts off");
		request->options.loop.disables_irqs = true;
		request->engine = noise_engine_with(NOISE_TRAIT_CAN_DISABLE_IRQS);
	} else if (request->options.source != TRACE_SOURCE_AUTO) {
		return check_source(request, err);
	} else if (!request->engine) {
		request->engine = noise_engine_with(NOISE_TRAIT_KERNEL_TRACER);
		request->may_use_default_engine = true;
	}
	return 0;
}

/* Tracing adds noise of its own, so no more is traced than the output needs. */
static enum noise_depth needed_depth(const struct osnoise_options *options)
{
	if (options->rtla.json)
		return NOISE_CAUSES;
	return options->rtla.is_hist ? NOISE_GAPS : NOISE_COUNTS;
}

static bool risks_lockup_warning(const struct run_request *request)
{
	uint64_t runtime_ns = request->options.loop.runtime_ns;

	return request->options.loop.disables_irqs &&
	       (runtime_ns > 5 * NS_PER_S || runtime_ns == request->options.loop.period_ns);
}

static int complete_options(struct osnoise_options *options, struct error *err)
{
	struct run_request *request = &options->rtla.request;
	int rc = choose_engine(options, err);

	if (rc < 0)
		return rc;
	request->options.threshold_ns = MAX(request->options.threshold_ns, NS_PER_US);
	request->options.depth = needed_depth(options);
	if (request->options.depth == NOISE_GAPS && request->options.source != TRACE_SOURCE_AUTO)
		log_line("warning: --source only selects the probe here, as a histogram is made "
			 "without tracing unless --json is given");
	if (options->stop_ns && options->stop_ns < request->options.threshold_ns)
		log_line("warning: -s is below the threshold, so only a sample of %s stops the run",
			 duration_label_exact(request->options.threshold_ns).text);
	rc = complete_period(request, err);
	if (rc < 0)
		return rc;
	if (risks_lockup_warning(request))
		log_line("warning: with this -r, interrupts stay off for so long that the kernel "
			 "may report a lockup");
	options->rtla.has_limit = options->stop_ns || options->stop_total_ns;
	return rtla_options_complete(&options->rtla, err);
}

static const struct osnoise_options *options_of(const struct rtla_run *run)
{
	return (const struct osnoise_options *)run->options;
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct rtla_run *run = context;
	uint64_t stop_ns = options_of(run)->stop_ns;
	char what[64];

	if (!run->stats_error)
		run->stats_error = rtla_stats_add_sample(&run->stats, cpu, gap->duration_ns);
	if (!stop_ns || gap->duration_ns <= stop_ns)
		return false;
	STR_FORMAT(what, "a sample of %ju us", (uintmax_t)(gap->duration_ns / NS_PER_US));
	return rtla_run_hit_by_sample(run, cpu, gap, what);
}

static bool on_period(void *context, int cpu, const struct noise_period *period)
{
	struct rtla_run *run = context;
	uint64_t stop_ns = options_of(run)->stop_total_ns;

	if (!run->stats_error)
		run->stats_error = rtla_stats_add_period(&run->stats, cpu, period);
	return stop_ns && period->noise_ns > stop_ns &&
	       rtla_run_hit_by_period(run, cpu, period->noise_ns);
}

static void announce(struct rtla_run *run, const struct noise_result *noise)
{
	const struct run_request *request = &run->options->request;
	struct cpuset cpus = noise_result_cpus(noise);

	log_line("measuring %s with the %s engine, threshold %s", cpuset_label(&cpus).text,
		 noise->engine, duration_label_exact(request->options.threshold_ns).text);
	if (run->options->debug)
		log_line("debug: period %ju us, runtime %ju us, stop %ju us, stop-total %ju us, "
			 "clock %s, trace %s, cgroup %s",
			 (uintmax_t)(request->options.loop.period_ns / NS_PER_US),
			 (uintmax_t)(request->options.loop.runtime_ns / NS_PER_US),
			 (uintmax_t)(options_of(run)->stop_ns / NS_PER_US),
			 (uintmax_t)(options_of(run)->stop_total_ns / NS_PER_US), noise->clock,
			 request->trace_snapshot ? "on" : "off",
			 request->options.loop.cgroup ? request->options.loop.cgroup : "unchanged");
}

static void write_top(struct rtla_run *run, struct page *page, uint64_t elapsed_ns)
{
	rtla_write_top(page, &run->stats, options_of(run)->is_hwnoise, elapsed_ns);
}

static void log_omissions(struct rtla_run *run)
{
	const struct noise_result *noise = &run->result.noise;
	struct cpuset silent = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu) && !cpu->count && run->options->is_hist)
			cpuset_add(&silent, cpu->cpu);
	if (!cpuset_is_empty(&silent))
		log_line(
			"%s: measured, with no sample above the threshold; the table has no column "
			"for such a CPU",
			cpuset_label(&silent).text);
	if (noise->not_traced[0] && run->options->request.options.depth != NOISE_GAPS)
		log_line("counts and causes are unknown: %s", noise->not_traced);
}

static void conclude(struct rtla_run *run, bool has_stopped)
{
	if (has_stopped)
		actions_print(run->out_fd, "%sosnoise hit stop tracing\n",
			      run->options->is_hist ? "rtla " : "");
}

static int run_mode(const struct command *command, int argc, char **argv, struct error *err)
{
	static const struct rtla_tool tool = { announce, write_top, log_omissions, conclude,
					       "raise -T" };
	struct osnoise_options options = {
		.rtla = { RTLA_DEFAULT_OPTIONS, .request.hooks.observer = { on_gap, on_period },
			  .default_trace_file = TRACE_FILE, .limit_flags = "-s, -S or -a",
			  .is_hist = command == &osnoise_hist_command },
		.is_hwnoise = command == &hwnoise_command,
	};
	__attribute__((cleanup(rtla_run_free))) struct rtla_run run = { &tool, &options.rtla };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	options.rtla.request.root = arguments.root;
	rc = complete_options(&options, err);
	return rc < 0 ? rc : rtla_run(&run, err);
}

#define HOW_IT_MEASURES                                                                       \
	"A busy loop runs on each measured CPU, even one that is in use, and each time that " \
	"the loop is interrupted is one noise sample. Values marked US are in microseconds."

const struct command osnoise_top_command = {
	.name = "osnoise top",
	.summary = "show a live summary of OS noise, as rtla osnoise top does",
	.description = "Shows each CPU's total and longest noise, and how many interrupts and "
		       "threads ran there, with the flags and layout of rtla osnoise top. A count "
		       "that cannot be measured is shown as -. " HOW_IT_MEASURES
		       " quietcore osnoise alone does the same; for a histogram, use osnoise hist.",
	.flags = { osnoise_flags, rtla_flags, osnoise_probe_flags, rtla_top_flags },
	.examples = "  quietcore osnoise top -c 2-5 -d 1m -q      one table, after a minute\n"
		    "  quietcore osnoise top -c 3 -P f:1 -a 50    save a trace of a sample over 50 "
		    "us\n",
	.help_to_stderr = true,
	.run = run_mode,
};

const struct command osnoise_hist_command = {
	.name = "osnoise hist",
	.summary = "print a histogram of OS noise, as rtla osnoise hist does",
	.description = "Prints a histogram of each CPU's noise samples at the end of the run, with "
		       "the flags and layout of rtla osnoise hist. " HOW_IT_MEASURES,
	.flags = { osnoise_flags, rtla_flags, osnoise_probe_flags, rtla_hist_flags },
	.examples = "  quietcore osnoise hist -c 2-5 -d 1m -b 10 -E 25\n"
		    "  quietcore osnoise hist -c 3 -s 100 -t spike.txt -e sched:sched_wakeup\n",
	.help_to_stderr = true,
	.run = run_mode,
};

const struct command hwnoise_command = {
	.name = "hwnoise",
	.summary = "measure hardware and firmware noise, as rtla hwnoise does",
	.description = "Measures the noise that comes from hardware and firmware alone, with the "
		       "flags and layout of rtla hwnoise. The measured CPUs run a busy loop with "
		       "interrupts off for most of each period, so other work on them is held up. "
		       "It needs a kernel with the osnoise tracer. Values marked US are in "
		       "microseconds.",
	.flags = { osnoise_flags, rtla_flags, rtla_top_flags },
	.examples = "  quietcore hwnoise -c 2-5 -d 10m -q\n",
	.help_to_stderr = true,
	.run = run_mode,
};
