/* Parses rtla's flags, and turns them into the request for a run. */

#include "cli/osnoise_flags.h"

#include <string.h>

#include "base/kfile.h"
#include "base/log.h"
#include "base/outfile.h"
#include "cli/values.h"
#include "host/cgroup.h"

#define MIN_RUNTIME_US 100
#define MAX_PERIOD_US 10000000
#define MAX_STOP_US INT64_C(1000000000000)

static int parse_count(const char *text, int64_t min, int64_t max, uint64_t unit, void *place,
		       struct error *err)
{
	int64_t value;

	if (!parse_i64(text, min, max, &value))
		return error_set(err, EINVAL, "'%.40s' is not a whole number from %jd to %jd", text,
				 (intmax_t)min, (intmax_t)max);
	*(uint64_t *)place = value * unit;
	return 0;
}

#define COUNT_PARSER(name, min, max, unit)                                \
	static int name(const char *text, void *place, struct error *err) \
	{                                                                 \
		return parse_count(text, min, max, unit, place, err);     \
	}
COUNT_PARSER(parse_span, MIN_RUNTIME_US, MAX_PERIOD_US, NS_PER_US)
COUNT_PARSER(parse_threshold, 0, NOISE_MAX_THRESHOLD_US, NS_PER_US)
COUNT_PARSER(parse_stop, 0, MAX_STOP_US, NS_PER_US)
COUNT_PARSER(parse_bucket_size, 1, 999999, 1)
COUNT_PARSER(parse_entries, 10, 9999999, 1)
COUNT_PARSER(parse_buffer_size, 1, INT_MAX, 1)

static int parse_trace(const char *text, void *place, struct error *err)
{
	const char **file = place;

	if (text)
		return parse_path(text, place, err);
	if (!*file)
		*file = DEFAULT_TRACE_FILE;
	return 0;
}

static int parse_auto(const char *text, void *place, struct error *err)
{
	struct osnoise_options *options = place;

	options->request.options.threshold_ns = NS_PER_US;
	parse_trace(NULL, &options->trace_file, err);
	return parse_stop(text, &options->stop_ns, err);
}

static int parse_cgroup(const char *text, void *place, UNUSED struct error *err)
{
	*(const char **)place = text ? text : "";
	return 0;
}

static int add_step(struct trace_snapshot_request *trace_snapshot,
		    enum trace_snapshot_step_type type, const char *text, struct error *err)
{
	const struct trace_snapshot_step *owner = NULL;
	struct trace_snapshot_event event;

	FOR_EACH(step, trace_snapshot->steps, trace_snapshot->step_count)
		if (step->type == TRACE_SNAPSHOT_EVENT)
			owner = step;
	if (type != TRACE_SNAPSHOT_EVENT && !owner)
		return error_set(
			err, EINVAL,
			"no event comes before it; put it after the -e that it applies to");
	if (!trace_snapshot_parse_event(type == TRACE_SNAPSHOT_EVENT ? text : owner->text, &event))
		return error_set(err, EINVAL, "'%.80s' is not SYSTEM or SYSTEM:EVENT", text);
	if (type == TRACE_SNAPSHOT_TRIGGER && !event.name[0])
		return error_set(err, EINVAL,
				 "it needs a single event, and -e %s is a whole system",
				 event.system);
	if (!*text)
		return error_set(err, EINVAL, "the value is empty");

	struct trace_snapshot_step *step =
		ARRAY_PUSH(trace_snapshot->steps, trace_snapshot->step_count);
	if (!step)
		return error_no_memory(err);
	*step = (struct trace_snapshot_step){ type, text };
	return 0;
}

#define STEP_PARSER(name, type)                                           \
	static int name(const char *text, void *place, struct error *err) \
	{                                                                 \
		return add_step(place, type, text, err);                  \
	}
STEP_PARSER(parse_event, TRACE_SNAPSHOT_EVENT)
STEP_PARSER(parse_filter, TRACE_SNAPSHOT_FILTER)
STEP_PARSER(parse_trigger, TRACE_SNAPSHOT_TRIGGER)

#define AT(member) offsetof(struct osnoise_options, member)

const struct cli_flag osnoise_flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus.measured),
	  "the CPUs to measure, such as 1,3-5 (default: all)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "how long to measure, such as 30 (seconds), 500ms, 1.5m or 2d (default: until "
	  "Ctrl-C)" },
	{ 'p', "period", "US", parse_span, AT(request.options.loop.period_ns),
	  "the time from the start of one period to the next (default: 1000000)" },
	{ 'r', "runtime", "US", parse_span, AT(request.options.loop.runtime_ns),
	  "how much of each period is measured (default: 1000000; for hwnoise 750000)" },
	{ 'T', "threshold", "US", parse_threshold, AT(request.options.threshold_ns),
	  "the shortest interruption that counts as a sample (default: 1)" },
	{ 's', "stop", "US", parse_stop, AT(stop_ns),
	  "stop, with exit status 2, if a sample is longer than this" },
	{ 'S', "stop-total", "US", parse_stop, AT(stop_total_ns),
	  "stop, with exit status 2, if a period has more noise than this" },
	{ 'a', "auto", "US", parse_auto, 0, "short for -s US -T 1 -t" },
	{ 't', "trace", "[FILE]", parse_trace, AT(trace_file),
	  "record a kernel trace, and save it when -s or -S stops the run "
	  "(default: " DEFAULT_TRACE_FILE ")" },
	{ 'e', "event", "SYS[:EVENT]", parse_event, AT(trace_snapshot),
	  "add a kernel event, or a whole system of events, to the trace" },
	{ '5', "filter", "FILTER", parse_filter, AT(trace_snapshot),
	  "apply a kernel filter to the preceding -e" },
	{ '4', "trigger", "TRIGGER", parse_trigger, AT(trace_snapshot),
	  "add a kernel trigger to the preceding -e; the output of a hist: trigger is saved as "
	  "SYS_EVENT_hist.txt" },
	{ 0, "trace-buffer-size", "KB", parse_buffer_size, AT(trace_snapshot.buffer_kb),
	  "the size of the trace buffer for each CPU" },
	{ 0, "on-threshold", "ACTION", parse_action, AT(on_threshold),
	  "what to do when the limit of -s or -S is exceeded: trace[,file=F], "
	  "signal,num=N,pid=P (or parent), shell,command=C, or continue; may be repeated" },
	{ 0, "on-end", "ACTION", parse_action, AT(on_end),
	  "what to do at the end of the run; takes the same actions" },
	{ 'P', "priority", "PRIORITY", parse_priority, AT(request),
	  "the measuring threads' scheduling policy: o:NICE, f:N (FIFO), r:N (round robin) or "
	  "d:RUNTIME:PERIOD (deadline)" },
	{ 'C', "cgroup", "[NAME]", parse_cgroup, AT(cgroup_name),
	  "put the measuring threads in this cgroup (v2), or without NAME in quietcore's own" },
	{ 'H', "house-keeping", "CPUS", parse_cpus, AT(request.cpus.housekeeping),
	  "run the rest of quietcore on these CPUs" },
	{ 0, "warm-up", "TIME", parse_time, AT(request.warm_up_ns),
	  "run for this long first, and discard what is measured" },
	{ 0, "engine", "ENGINE", parse_engine, AT(request.engine),
	  "tracer (the kernel's osnoise tracer) or probe (a loop in user space, for any "
	  "kernel); the default is the tracer if the kernel has it" },
	{ 0, "json", "FILE", parse_path, AT(json),
	  "also save a result with the causes of the noise, for quietcore report; - prints it "
	  "instead of the table" },
	{ 'D', "debug", NULL, parse_switch, AT(debug), "show the settings on standard error" },
	{ 0 },
};

const struct cli_flag osnoise_probe_flags[] = {
	{ 0, "source", "SOURCE", parse_source, AT(request.options.source),
	  "where the probe gets the kernel's events from: bpf, perf (perf's ring buffers), or auto "
	  "(the default); bpf and perf imply --engine probe",
	  CLI_ADDED_0_2 },
	{ 0 },
};

const struct cli_flag osnoise_top_flags[] = {
	{ 'q', "quiet", NULL, parse_switch, AT(quiet),
	  "print the table once, at the end, instead of every second" },
	{ 0 },
};

const struct cli_flag osnoise_hist_flags[] = {
	{ 'b', "bucket-size", "US", parse_bucket_size, AT(bucket_us),
	  "the width of each bucket (default: 1)" },
	{ 'E', "entries", "N", parse_entries, AT(entries),
	  "the number of buckets; longer samples count as over (default: 256)" },
	{ '0', "no-header", NULL, parse_switch, AT(style.no_header), "leave out the header" },
	{ '1', "no-summary", NULL, parse_switch, AT(style.no_summary),
	  "leave out count, min, avg and max" },
	{ '2', "no-index", NULL, parse_switch, AT(style.no_index),
	  "leave out the rows' labels; needs --with-zeros" },
	{ '3', "with-zeros", NULL, parse_switch, AT(style.with_zeros),
	  "also print the rows of empty buckets" },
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

static int complete_cgroup(struct osnoise_options *options, struct error *err)
{
	const char *root = options->request.root, *name = options->cgroup_name;
	const char *mount = cgroup_v2_mount(root);
	struct buf *folder = &options->cgroup_folder;

	if (!mount)
		return error_set(err, ENOENT, "-C/--cgroup: cgroup v2 is not mounted");
	if (*name)
		buf_printf(folder, "%s/%s", mount, name + strspn(name, "/"));
	else
		cgroup_of(root, 0, NULL, folder);
	if (!folder->length || !kfile_exists(root, "%s/cgroup.procs", folder->data))
		return error_set(err, ENOENT, "-C/--cgroup: there is no cgroup %s",
				 buf_str(folder));
	options->request.options.loop.cgroup = folder->data;
	return 0;
}

int osnoise_for_each_histogram(const struct osnoise_options *options,
			       int (*visit)(void *context, const struct trace_snapshot_event *event,
					    const char *path, struct error *err),
			       void *context, struct error *err)
{
	struct trace_snapshot_event event = { "", "" };
	bool is_visited = false; /* an event has one file, however many triggers it has */

	if (!options->request.trace_snapshot)
		return 0;

	FOR_EACH(step, options->trace_snapshot.steps, options->trace_snapshot.step_count) {
		char path[sizeof(event) + 16];

		if (step->type == TRACE_SNAPSHOT_EVENT)
			is_visited = !trace_snapshot_parse_event(step->text, &event);
		if (is_visited || !trace_snapshot_step_is_histogram(step))
			continue;
		STR_FORMAT(path, "%s_%s_hist.txt", event.system, event.name);

		int rc = visit(context, &event, path, err);
		if (rc < 0)
			return rc;
		is_visited = true;
	}
	return 0;
}

static int check_histogram(void *context, UNUSED const struct trace_snapshot_event *event,
			   const char *path, struct error *err)
{
	struct run_request *request = context;

	/* Clearing a histogram after the warm-up waits for the kernel. */
	request->hooks.may_block |= request->warm_up_ns > 0;
	return outfile_check(path, err);
}

static int complete_trace_snapshot(struct osnoise_options *options, struct error *err)
{
	struct actions *actions = &options->on_threshold;
	int rc = options->trace_file ? outfile_check(options->trace_file, err) : 0;

	if (rc < 0)
		return error_wrap(err, rc, "-t/--trace");
	rc = actions_check(actions, err);
	if (rc < 0)
		return error_wrap(err, rc, "--on-threshold");
	rc = actions_check(&options->on_end, err);
	if (rc < 0)
		return error_wrap(err, rc, "--on-end");
	if (actions->count && !options->stop_ns && !options->stop_total_ns)
		log_line("warning: --on-threshold does nothing without -s, -S or -a");
	/* -t comes first, so that the other actions can use its file, and cannot prevent it. */
	if (options->trace_file) {
		if (!ARRAY_PUSH(actions->actions, actions->count))
			return error_no_memory(err);
		memmove(actions->actions + 1, actions->actions,
			(actions->count - 1) * sizeof(*actions->actions));
		*actions->actions = (struct action){ ACTION_TRACE, options->trace_file };
	}
	if (actions_have(actions, ACTION_TRACE) || actions_have(&options->on_end, ACTION_TRACE))
		options->request.trace_snapshot = &options->trace_snapshot;
	else if (options->trace_snapshot.step_count || options->trace_snapshot.buffer_kb)
		log_line("warning: %s is ignored without -t",
			 options->trace_snapshot.step_count ? "-e" : "--trace-buffer-size");
	options->request.hooks.may_block =
		actions->count > 1 && actions_have(actions, ACTION_CONTINUE);
	rc = osnoise_for_each_histogram(options, check_histogram, &options->request, err);
	return rc < 0 ? error_wrap(err, rc, "--trigger") : 0;
}

static int choose_engine(struct osnoise_options *options, struct error *err)
{
	struct run_request *request = &options->request;

	if (options->mode == OSNOISE_HWNOISE) {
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
	if (options->json)
		return NOISE_CAUSES;
	return options->mode == OSNOISE_HIST ? NOISE_GAPS : NOISE_COUNTS;
}

static bool risks_lockup_warning(const struct run_request *request)
{
	uint64_t runtime_ns = request->options.loop.runtime_ns;

	return request->options.loop.disables_irqs &&
	       (runtime_ns > 5 * NS_PER_S || runtime_ns == request->options.loop.period_ns);
}

int osnoise_options_complete(struct osnoise_options *options, struct error *err)
{
	struct run_request *request = &options->request;

	if (options->style.no_index && !options->style.with_zeros)
		return error_set(err, EINVAL,
				 "--no-index needs --with-zeros: without labels, a row is "
				 "identified only by its position");

	int rc = choose_engine(options, err);
	if (rc < 0)
		return rc;
	request->options.threshold_ns = MAX(request->options.threshold_ns, NS_PER_US);
	request->options.depth = needed_depth(options);
	if (request->options.depth == NOISE_GAPS && request->options.source != TRACE_SOURCE_AUTO)
		log_line("warning: --source only selects the probe here, as a histogram is made "
			 "without tracing unless --json is given");
	/* Like rtla, these commands measure every CPU, even one that is in use. */
	request->options.loop.is_forced = request->cpus.defaults_to_all = true;
	request->hooks.is_urgent = options->stop_ns || options->stop_total_ns;
	if (options->stop_ns && options->stop_ns < request->options.threshold_ns)
		log_line("warning: -s is below the threshold, so only a sample of %s stops the run",
			 duration_label_exact(request->options.threshold_ns).text);

	rc = complete_period(request, err);
	if (rc < 0)
		return rc;
	if (risks_lockup_warning(request))
		log_line("warning: with this -r, interrupts stay off for so long that the kernel "
			 "may report a lockup");
	if (options->cgroup_name) {
		rc = complete_cgroup(options, err);
		if (rc < 0)
			return rc;
	}
	if (options->json) {
		rc = outfile_check(options->json, err);
		if (rc < 0)
			return error_wrap(err, rc, "--json");
	}
	return complete_trace_snapshot(options, err);
}

void osnoise_options_free(struct osnoise_options *options)
{
	free(options->trace_snapshot.steps);
	free(options->on_threshold.actions);
	free(options->on_end.actions);
	buf_free(&options->cgroup_folder);
}
