/* Parses timerlat's own flags, and turns them into the request for a run. */

#include "cli/timerlat_flags.h"

#include "base/log.h"
#include "cli/values.h"

#define DEFAULT_PERIOD_US 1000
#define MAX_PERIOD_US 1000000
#define MAX_REQUEST_US 10000

COUNT_PARSER(parse_timer_period, 100, MAX_PERIOD_US, NS_PER_US)

static int parse_limits(const char *text, struct timerlat_options *options, struct error *err)
{
	int rc = rtla_parse_limit(text, &options->thread_limit_ns, err);

	options->irq_limit_ns = options->stack_limit_ns = options->thread_limit_ns;
	return rc;
}

static int parse_auto(const char *text, void *place, struct error *err)
{
	struct timerlat_options *options = place;

	rtla_parse_trace(NULL, &options->rtla.trace_file, err);
	return parse_limits(text, options, err);
}

static int parse_analysis_only(const char *text, void *place, struct error *err)
{
	struct timerlat_options *options = place;

	options->is_analysis_only = true;
	return parse_limits(text, options, err);
}

static int parse_dma_latency(const char *text, void *place, struct error *err)
{
	uint64_t us;

	return parse_count(text, 0, MAX_REQUEST_US, 1, &us, err)
		       ?: idle_flags_parse_request(text, place, err);
}

static int parse_aligned(const char *text, void *place, struct error *err)
{
	struct noise_sleep_options *sleep = place;

	sleep->is_aligned = true;
	return parse_count(text, 0, MAX_PERIOD_US, NS_PER_US, &sleep->offset_ns, err);
}

static int parse_stack_format(const char *text, void *place, struct error *err)
{
	static const char *const names[] = { [TIMERLAT_STACK_TRUNCATE] = "truncate",
					     [TIMERLAT_STACK_SKIP] = "skip",
					     [TIMERLAT_STACK_FULL] = "full" };

	FOR_EACH(name, names, ARRAY_SIZE(names))
		if (str_equal(*name, text)) {
			*(enum timerlat_stack_format *)place = name - names;
			return 0;
		}
	return error_set(err, EINVAL, "'%.40s' is not truncate, skip or full", text);
}

static int refuse_user_load(UNUSED const char *text, UNUSED void *place, struct error *err)
{
	return error_set(err, ENOTSUP,
			 "this is not supported; quietcore why -p times the wake-ups of your own "
			 "program, which needs no change for that");
}

static int refuse_bpf_action(UNUSED const char *text, UNUSED void *place, struct error *err)
{
	return error_set(err, ENOTSUP, "this is not supported; use --on-threshold");
}

#define AT(member) offsetof(struct timerlat_options, member)

const struct cli_flag timerlat_flags[] = {
	{ 'p', "period", "US", parse_timer_period, AT(rtla.request.options.sleep.period_ns),
	  "the time from one deadline to the next (default: " TEXT_OF(DEFAULT_PERIOD_US) ")" },
	{ 'i', "irq", "US", rtla_parse_limit, AT(irq_limit_ns),
	  "stop, with exit status 2, at an IRQ latency of this or more" },
	{ 'T', "thread", "US", rtla_parse_limit, AT(thread_limit_ns),
	  "stop, with exit status 2, at a thread or user latency of this or more" },
	{ 's', "stack", "US", rtla_parse_limit, AT(stack_limit_ns),
	  "take the blocking thread's stack if the latency is this or more" },
	{ 'a', "auto", "US", parse_auto, 0, "short for -i US -T US -s US -t" },
	{ 't', "trace", "[FILE]", rtla_parse_trace, AT(rtla.trace_file),
	  "record a kernel trace, and save it when -i or -T stops the run "
	  "(default: " TIMERLAT_TRACE_FILE ")" },
	{ 'n', "nano", NULL, parse_switch, AT(is_in_ns),
	  "print nanoseconds; the limits stay in microseconds" },
	{ 'u', "user-threads", NULL, parse_switch, AT(rtla.request.options.sleep.has_user_threads),
	  "also show the latency until the thread is back in user space" },
	{ 'k', "kernel-threads", NULL, parse_switch, AT(wants_kernel_threads),
	  "do not show that; this is the default" },
	{ 'A', "aligned", "US", parse_aligned, AT(rtla.request.options.sleep),
	  "wake the CPUs in step, each this long after the one before" },
	{ 0, "no-aa", NULL, parse_switch, AT(skips_analysis),
	  "do not analyse the wake-up that stops the run" },
	{ 0, "dump-tasks", NULL, parse_switch, AT(dumps_tasks),
	  "add the task of each measured CPU to that analysis" },
	{ 0, "stack-format", "FORMAT", parse_stack_format, AT(stack_format),
	  "at a frame without a name: truncate the stack (the default), skip the frame, or show "
	  "the full stack" },
	{ 0, "dma-latency", "US", parse_dma_latency, AT(idle),
	  "allow only idle states that are left within this time, on all CPUs" },
	DEEPEST_IDLE_STATE_FLAG(AT(idle)),
	{ 0, "engine", "ENGINE", parse_engine, AT(rtla.request.engine),
	  "tracer (the kernel's timerlat tracer) or probe (a thread in user space, for any "
	  "kernel); the default is the tracer if the kernel has it" },
	SOURCE_FLAG(AT(rtla.request.options.source)),
	{ 'U', "user-load", NULL, refuse_user_load, 0, "not supported; use quietcore why -p" },
	{ 0, "bpf-action", "FILE", refuse_bpf_action, 0, "not supported; use --on-threshold" },
	{ 0 },
};

const struct cli_flag timerlat_top_flags[] = {
	{ 0, "aa-only", "US", parse_analysis_only, 0,
	  "as -a, but print only the analysis, and save no trace" },
	{ 0 },
};

const struct cli_flag timerlat_hist_flags[] = {
	{ 0, "no-irq", NULL, parse_switch, AT(hides_irq), "leave out the IRQ columns" },
	{ 0, "no-thread", NULL, parse_switch, AT(hides_thread), "leave out the thread columns" },
	{ 0 },
};

static int check_conflicts(const struct timerlat_options *options, struct error *err)
{
	const struct {
		bool applies;
		const char *flags;
	} conflicts[] = {
		{ options->hides_irq && options->hides_thread, "--no-irq or --no-thread" },
		{ options->wants_kernel_threads &&
			  options->rtla.request.options.sleep.has_user_threads,
		  "-u or -k" },
		{ options->skips_analysis && options->is_analysis_only, "--no-aa or --aa-only" },
	};

	FOR_EACH(conflict, conflicts, ARRAY_SIZE(conflicts))
		if (conflict->applies)
			return error_set(err, EINVAL, "give either %s, not both", conflict->flags);
	return 0;
}

int timerlat_options_complete(struct timerlat_options *options, struct error *err)
{
	struct rtla_options *rtla = &options->rtla;
	struct run_request *request = &rtla->request;
	struct noise_sleep_options *sleep = &request->options.sleep;
	int rc = check_conflicts(options, err);

	if (rc < 0)
		return rc;
	rtla->has_limit = options->irq_limit_ns || options->thread_limit_ns;
	rtla->trace_snapshot.may_lack_tracer = true;
	sleep->period_ns = sleep->period_ns ?: DEFAULT_PERIOD_US * NS_PER_US;
	sleep->trace_stacks_above_ns = options->stack_limit_ns;
	if (!request->engine) {
		request->engine = noise_engine_with(NOISE_TRAIT_KERNEL_TRACER);
		request->may_use_default_engine = true;
	}
	choose_sleeping_engine(request);

	bool analyses = rtla->has_limit && !options->skips_analysis;
	request->options.threshold_ns = NS_PER_US;
	request->options.depth = analyses || rtla->json ? NOISE_CAUSES : NOISE_COUNTS;
	/* A thread's own part of a wake-up is shorter than the whole. */
	if (request->options.depth == NOISE_CAUSES && options->stack_limit_ns)
		request->options.stacks_above_ns = options->stack_limit_ns / 2;
	if (options->dumps_tasks && !analyses)
		log_line("warning: --dump-tasks does nothing without the analysis of a stop");
	return rtla_options_complete(rtla, err);
}
