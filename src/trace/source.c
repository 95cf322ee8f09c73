/* The table of sources, and the calls that lead to the open one. */

#include "trace/source.h"

#include "trace/release.h"

extern const struct trace_source_ops bpf_source_ops, perf_source_ops, tracefs_source_ops;

/* In order of preference. */
static const struct source_row {
	const struct trace_source_ops *ops;
	const char *title;
	enum trace_source_choice choice; /* the one that forces it */
} sources[] = {
	{ &bpf_source_ops, "BPF", TRACE_SOURCE_BPF },
	{ &perf_source_ops, "perf", TRACE_SOURCE_PERF },
	{ &tracefs_source_ops, "tracefs", TRACE_SOURCE_AUTO },
};

static bool is_candidate(const struct source_row *row, const struct trace_request *request)
{
	if (request->wants & ~row->ops->supplies)
		return false;
	/* Only one source has the tracer's events, so there is no choice to make. */
	return request->choice == TRACE_SOURCE_AUTO || request->choice == row->choice ||
	       request->wants & TRACE_WANT_TRACER;
}

int trace_source_open(const struct trace_request *request, struct trace_source **out,
		      struct error *err)
{
	struct error passed_over = { 0 }, lockdown = { 0 };
	int rc = 0;

	trace_release_await(request->tasks);
	FOR_EACH(row, sources, ARRAY_SIZE(sources)) {
		if (!is_candidate(row, request))
			continue;
		rc = row->ops->open(request, out, err);
		if (rc == 0) {
			STR_COPY((*out)->fallback_reason, passed_over.text);
			return 0;
		}
		if (rc == -TRACE_LOCKED_DOWN)
			lockdown = *err;
		passed_over = *err;
		error_prefix(&passed_over, "the %s source cannot be used", row->title);
	}
	assert(rc < 0 && "no source supplies these classes of events together");
	if (request->choice != TRACE_SOURCE_AUTO)
		*err = passed_over;
	else if (lockdown.text[0])
		*err = lockdown; /* the later sources see only its effects */
	return rc;
}

int trace_source_check_bpf(const struct host *host, struct error *err)
{
	struct task_view tasks = task_view_read(host->root);
	struct trace_targets no_targets = { 0 };
	struct trace_request request = {
		.host = host, .tasks = &tasks, .targets = &no_targets, .wants = TRACE_WANT_ENTRIES
	};

	return bpf_source_ops.check(&request, err);
}

void trace_source_start(struct trace_source *source)
{
	if (source->ops->start)
		source->ops->start(source);
}

int trace_source_wake_fd(struct trace_source *source)
{
	return source->ops->wake_fd ? source->ops->wake_fd(source) : -1;
}

void trace_source_drain(struct trace_source *source, const struct trace_drain_limit *limit)
{
	source->ops->drain(source, limit);
}

struct cpuset trace_source_follow_hotplug(struct trace_source *source)
{
	if (!source->ops->follow_hotplug)
		return (struct cpuset){ 0 };
	return source->ops->follow_hotplug(source);
}

bool trace_source_has_cpu_changed(const struct trace_request *request, int cpu,
				  uint64_t *generation)
{
	uint64_t earlier = *generation;

	*generation = host_cpu_generation(request->host, cpu, earlier);
	if (*generation == earlier)
		return false;
	if (*generation && request->stacks)
		stack_table_note_hotplug(request->stacks);
	return true;
}

void trace_source_stop(struct trace_source *source)
{
	if (source->ops->stop)
		source->ops->stop(source);
}

void trace_source_close(struct trace_source *source)
{
	if (source)
		source->ops->close(source);
}
