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
	*file = *file ? *file : DEFAULT_TRACE_FILE;
	return 0;
}

static int parse_auto(const char *text, void *place, struct error *err)
{
	struct osnoise_options *options = place;

	options->request.options.threshold_ns = NS_PER_US;
	parse_trace(NULL, &options->trace_file, err);
	return parse_stop(text, &options->stop_ns, err);
}

static int parse_cgroup(const char *text, void *place, struct error *err)
{
	(void)err;
	*(const char **)place = text ? text : "";
	return 0;
}

static int add_step(struct trace_snapshot_request *trace_snapshot,
		    enum trace_snapshot_step_type type, const char *text, struct error *err)
{
	const struct trace_snapshot_step *owner = NULL;
	struct trace_snapshot_event event;

	FOR_EACH(step, trace_snapshot->steps, trace_snapshot->step_count)
		owner = step->type == TRACE_SNAPSHOT_EVENT ? step : owner;
	if (type != TRACE_SNAPSHOT_EVENT && !owner)
		return error_set(err, EINVAL, "it applies to the -e before it, and there is none");
	if (!trace_snapshot_parse_event(type == TRACE_SNAPSHOT_EVENT ? text : owner->text, &event))
		return error_set(err, EINVAL, "'%.80s' is not SYSTEM or SYSTEM:EVENT", text);
	if (type == TRACE_SNAPSHOT_TRIGGER && !event.name[0])
		return error_set(err, EINVAL,
				 "it needs a single event, and -e %s is a whole system",
				 event.system);
	if (!*text)
		return error_set(err, EINVAL, "it is empty");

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
	  "measure these, like 1,3-5 (default: all)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "like 30, 500ms, 1.5m or 2d (default: until a signal)" },
	{ 'p', "period", "US", parse_span, AT(request.options.loop.period_ns),
	  "a measurement starts this often (default: 1000000)" },
	{ 'r', "runtime", "US", parse_span, AT(request.options.loop.runtime_ns),
	  "and lasts this long (default: 1000000; for hwnoise 750000)" },
	{ 'T', "threshold", "US", parse_threshold, AT(request.options.threshold_ns),
	  "the shortest gap that is a sample (default: 1)" },
	{ 's', "stop", "US", parse_stop, AT(stop_ns), "stop, with status 2, at a longer sample" },
	{ 'S', "stop-total", "US", parse_stop, AT(stop_total_ns),
	  "stop, with status 2, after a period with more noise" },
	{ 'a', "auto", "US", parse_auto, 0, "short for -s US -T 1 -t" },
	{ 't', "trace", "[FILE]", parse_trace, AT(trace_file),
	  "keep a trace, and save it if a limit is hit (default: " DEFAULT_TRACE_FILE ")" },
	{ 'e', "event", "SYS[:EVENT]", parse_event, AT(trace_snapshot),
	  "add these events to the trace" },
	{ '5', "filter", "FILTER", parse_filter, AT(trace_snapshot), "filter the latest -e" },
	{ '4', "trigger", "TRIGGER", parse_trigger, AT(trace_snapshot),
	  "add a trigger to the latest -e; a hist: is saved as SYS_EVENT_hist.txt" },
	{ 0, "trace-buffer-size", "KB", parse_buffer_size, AT(trace_snapshot.buffer_kb),
	  "the trace's size for each CPU" },
	{ 0, "on-threshold", "ACTION", parse_action, AT(on_threshold),
	  "when a limit is hit: trace[,file=F], signal,num=N,pid=P (or parent), shell,command=C, "
	  "or continue; may be repeated" },
	{ 0, "on-end", "ACTION", parse_action, AT(on_end), "the same, at the end of the run" },
	{ 'P', "priority", "PRIORITY", parse_priority, AT(request),
	  "measure at o:NICE, f:N (FIFO), r:N (round robin) or d:RUNTIME:PERIOD" },
	{ 'C', "cgroup", "[NAME]", parse_cgroup, AT(cgroup_name),
	  "measure in that cgroup v2 group, or in quietcore's own" },
	{ 'H', "house-keeping", "CPUS", parse_cpus, AT(request.cpus.housekeeping),
	  "run quietcore's own reader on these" },
	{ 0, "warm-up", "TIME", parse_time, AT(request.warm_up_ns),
	  "run this long before anything counts" },
	{ 0, "engine", "ENGINE", parse_engine, AT(request.engine),
	  "tracer or probe (default: the tracer where the kernel has it)" },
	{ 0, "json", "FILE", parse_path, AT(json),
	  "save a result with causes, for quietcore report; - prints it in place of the table" },
	{ 'D', "debug", NULL, parse_switch, AT(debug), "show the settings on standard error" },
	{ 0 },
};

const struct cli_flag osnoise_top_flags[] = {
	{ 'q', "quiet", NULL, parse_switch, AT(quiet), "print only the last frame" },
	{ 0 },
};

const struct cli_flag osnoise_hist_flags[] = {
	{ 'b', "bucket-size", "US", parse_bucket_size, AT(bucket_us), "(default: 1)" },
	{ 'E', "entries", "N", parse_entries, AT(entries), "how many buckets (default: 256)" },
	{ '0', "no-header", NULL, parse_switch, AT(style.no_header), "leave out the header" },
	{ '1', "no-summary", NULL, parse_switch, AT(style.no_summary),
	  "leave out count, min, avg and max" },
	{ '2', "no-index", NULL, parse_switch, AT(style.no_index),
	  "leave out the rows' labels; needs --with-zeros" },
	{ '3', "with-zeros", NULL, parse_switch, AT(style.with_zeros), "print empty rows too" },
	{ 0 },
};

/* The one that was not given gives way. With interrupts off, a quarter is left for them. */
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
	bool is_visited = false;
	int rc = 0;

	FOR_EACH(step, options->trace_snapshot.steps, options->trace_snapshot.step_count) {
		char path[sizeof(event) + 16];

		if (step->type == TRACE_SNAPSHOT_EVENT)
			is_visited = !trace_snapshot_parse_event(step->text, &event);
		if (rc < 0 || is_visited || !options->request.trace_snapshot ||
		    !trace_snapshot_step_is_histogram(step))
			continue;
		STR_FORMAT(path, "%s_%s_hist.txt", event.system, event.name);
		rc = visit(context, &event, path, err);
		is_visited = true;
	}
	return rc;
}

static int check_histogram(void *context, const struct trace_snapshot_event *event,
			   const char *path, struct error *err)
{
	struct run_request *request = context;

	(void)event;
	request->hooks.may_block |= request->warm_up_ns > 0;
	return outfile_check(path, err);
}

static int complete_trace_snapshot(struct osnoise_options *options, struct error *err)
{
	struct actions *actions = &options->on_threshold;
	int rc = options->trace_file ? outfile_check(options->trace_file, err) : 0;

	if (rc < 0)
		return error_wrap(err, rc, "-t/--trace");
	if ((rc = actions_check(actions, err)) < 0)
		return error_wrap(err, rc, "--on-threshold");
	if ((rc = actions_check(&options->on_end, err)) < 0)
		return error_wrap(err, rc, "--on-end");
	if (actions->count && !options->stop_ns && !options->stop_total_ns)
		log_line("warning: --on-threshold does nothing without -s, -S or -a");
	/* First, so that the other actions can use the file, and none can keep it from being saved.
	 */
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

int osnoise_options_complete(struct osnoise_options *options, struct error *err)
{
	struct run_request *request = &options->request;

	if (options->style.no_index && !options->style.with_zeros)
		return error_set(
			err, EINVAL,
			"--no-index needs --with-zeros, or no row could be told from another");
	if (options->mode == OSNOISE_HWNOISE && request->engine &&
	    !noise_engine_has(request->engine, NOISE_TRAIT_CAN_DISABLE_IRQS))
		return error_set(err, EINVAL,
				 "--engine: hwnoise needs the tracer; only the kernel can keep "
				 "interrupts off");
	request->options.loop.disables_irqs = options->mode == OSNOISE_HWNOISE;
	if (request->options.loop.disables_irqs) {
		request->engine = noise_engine_with(NOISE_TRAIT_CAN_DISABLE_IRQS);
	} else if (!request->engine) {
		request->engine = noise_engine_with(NOISE_TRAIT_KERNEL_TRACER);
		request->may_use_default_engine = true;
	}
	request->options.threshold_ns = MAX(request->options.threshold_ns, NS_PER_US);
	request->options.depth = options->json			 ? NOISE_CAUSES
				 : options->mode == OSNOISE_HIST ? NOISE_GAPS
								 : NOISE_COUNTS;
	request->options.loop.is_forced = request->cpus.defaults_to_all = true;
	request->hooks.is_urgent = options->stop_ns || options->stop_total_ns;
	if (options->stop_ns && options->stop_ns < request->options.threshold_ns)
		log_line("warning: -s is below the threshold, so only a sample of %s stops the run",
			 duration_label_exact(request->options.threshold_ns).text);

	int rc = complete_period(request, err);
	if (rc == 0 && request->options.loop.disables_irqs &&
	    (request->options.loop.runtime_ns > 5 * NS_PER_S ||
	     request->options.loop.runtime_ns == request->options.loop.period_ns))
		log_line("warning: with this -r, interrupts stay off for so long that the kernel "
			 "may report a lockup");
	if (rc == 0 && options->cgroup_name)
		rc = complete_cgroup(options, err);
	if (rc == 0 && options->json && (rc = outfile_check(options->json, err)) < 0)
		error_prefix(err, "--json");
	return rc < 0 ? rc : complete_trace_snapshot(options, err);
}

void osnoise_options_free(struct osnoise_options *options)
{
	free(options->trace_snapshot.steps);
	free(options->on_threshold.actions);
	free(options->on_end.actions);
	buf_free(&options->cgroup_folder);
}
