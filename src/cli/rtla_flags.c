/* Parses rtla's flags, and turns them into the request for a run. */

#include "cli/rtla_flags.h"

#include <string.h>

#include "base/kfile.h"
#include "base/log.h"
#include "base/outfile.h"
#include "cli/values.h"
#include "host/cgroup.h"

#define MAX_STOP_US INT64_C(1000000000000)

COUNT_PARSER(parse_bucket_size, 1, 999999, 1)
COUNT_PARSER(parse_entries, 10, 9999999, 1)
COUNT_PARSER(parse_buffer_size, 1, INT_MAX, 1)

int rtla_parse_limit(const char *text, void *place, struct error *err)
{
	return parse_count(text, 0, MAX_STOP_US, NS_PER_US, place, err);
}

int rtla_parse_trace(const char *text, void *place, struct error *err)
{
	const char **file = place;

	if (text)
		return parse_path(text, place, err);
	if (!*file)
		*file = "";
	return 0;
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

#define AT(member) offsetof(struct rtla_options, member)

const struct cli_flag rtla_flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus.measured),
	  "the CPUs to measure, such as 1,3-5 (default: all)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "how long to measure, such as 30 (seconds), 500ms, 1.5m or 2d (default: until "
	  "Ctrl-C)" },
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
	  "what to do when a limit is hit: trace[,file=F], "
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
	{ 0, "json", "FILE", parse_output_path, AT(json),
	  "also save a result with the causes, for quietcore report; - prints it "
	  "instead of the table" },
	{ 'D', "debug", NULL, parse_switch, AT(debug), "show the settings on standard error" },
	{ 0 },
};

const struct cli_flag rtla_top_flags[] = {
	{ 'q', "quiet", NULL, parse_switch, AT(quiet),
	  "print the table once, at the end, instead of every second" },
	{ 0 },
};

const struct cli_flag rtla_hist_flags[] = {
	{ 'b', "bucket-size", "N", parse_bucket_size, AT(bucket_size),
	  "the width of each bucket, in the table's unit (default: 1)" },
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

static int complete_cgroup(struct rtla_options *options, struct error *err)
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

int rtla_for_each_histogram(const struct rtla_options *options,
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

static int complete_trace_snapshot(struct rtla_options *options, struct error *err)
{
	struct actions *actions = &options->on_threshold;

	if (options->trace_file && !*options->trace_file)
		options->trace_file = options->default_trace_file;
	actions_name_trace_file(actions, options->default_trace_file);
	actions_name_trace_file(&options->on_end, options->default_trace_file);

	int rc = options->trace_file ? outfile_check(options->trace_file, err) : 0;
	if (rc < 0)
		return error_wrap(err, rc, "-t/--trace");
	rc = actions_check(actions, err);
	if (rc < 0)
		return error_wrap(err, rc, "--on-threshold");
	rc = actions_check(&options->on_end, err);
	if (rc < 0)
		return error_wrap(err, rc, "--on-end");
	if (actions->count && !options->has_limit)
		log_line("warning: --on-threshold does nothing without %s", options->limit_flags);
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
	rc = rtla_for_each_histogram(options, check_histogram, &options->request, err);
	return rc < 0 ? error_wrap(err, rc, "--trigger") : 0;
}

int rtla_options_complete(struct rtla_options *options, struct error *err)
{
	struct run_request *request = &options->request;
	int rc;

	if (options->style.no_index && !options->style.with_zeros)
		return error_set(err, EINVAL,
				 "--no-index needs --with-zeros: without labels, a row is "
				 "identified only by its position");

	/* Like rtla, these commands measure every CPU, even one that is in use. */
	request->options.loop.is_forced = request->cpus.defaults_to_all = true;
	request->hooks.is_urgent = options->has_limit;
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

void rtla_options_free(struct rtla_options *options)
{
	free(options->trace_snapshot.steps);
	free(options->on_threshold.actions);
	free(options->on_end.actions);
	buf_free(&options->cgroup_folder);
}
