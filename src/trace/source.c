/* The table of sources, and the calls that lead to the open one. */

#include "trace/source.h"

extern const struct trace_source_ops perf_source_ops, tracefs_source_ops;

/* In order of preference. */
static const struct trace_source_ops *const sources[] = {
	&perf_source_ops,
	&tracefs_source_ops,
};

int trace_source_open(const struct trace_request *request, struct trace_source **out,
		      struct error *err)
{
	int rc = 0;

	FOR_EACH(ops, sources, ARRAY_SIZE(sources)) {
		if (request->wants & ~(*ops)->supplies)
			continue;
		rc = (*ops)->open(request, out, err);
		if (rc == 0)
			return 0;
	}
	assert(rc < 0 && "no source supplies these classes of events together");
	return rc;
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
