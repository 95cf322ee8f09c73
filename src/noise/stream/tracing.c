/* Translates an engine's setup into a request to trace/, and the events back into its queues. */

#include "noise/stream/tracing.h"

#include "result/owner_table.h"

static void take_event(void *context, const struct trace_event *event)
{
	struct cpu_queues *queues = context;
	struct cpu_queue *queue = cpu_queues_find(queues, event->cpu);

	if (event->type == TRACE_FORK)
		cpu_queues_note_fork(queues, event);
	else if (queue)
		cpu_queues_push(queues, queue, event);
}

static void take_loss(void *queues, int cpu, uint64_t count)
{
	cpu_queues_count_loss(queues, cpu, count);
}

static void take_cgroup(void *context, uint64_t cgroup_id, const char *path)
{
	struct cpu_queues *queues = context;

	owner_table_add_cgroup(queues->owner_table, cgroup_id, path);
}

struct trace_sink tracing_sink(struct cpu_queues *queues)
{
	return (struct trace_sink){ take_event, take_loss, queues, take_cgroup };
}

struct trace_request tracing_request(const struct noise_setup *setup, struct cpu_queues *queues)
{
	struct trace_request request = {
		.host = setup->host,
		.tasks = setup->tasks,
		.tracefs = setup->tracefs,
		.no_tracefs = setup->no_tracefs,
		.targets = &queues->targets,
		.sink = tracing_sink(queues),
		.wants = TRACE_WANT_ENTRIES,
		.wakes_reader = setup->wakes_reader,
		.choice = setup->options.source,
		.stacks = setup->stacks,
		.stacks_above_ns = setup->options.stacks_above_ns,
	};

	if (setup->options.depth == NOISE_CAUSES)
		request.wants |= TRACE_WANT_EXITS | TRACE_WANT_DETAILS;
	return request;
}

/* Two engines have a source each. The result then tells of the first, unless only the second fell
 * back. */
static void describe_source(const struct trace_source *source, struct noise_result *result)
{
	if (!result->source[0] || (source->fallback_reason[0] && !result->fallback_reason[0])) {
		STR_COPY(result->source, source->ops->name);
		STR_COPY(result->fallback_reason, source->fallback_reason);
	}
	if (!result->trace_limit[0])
		STR_COPY(result->trace_limit, source->limit_note);
	if (!result->no_stacks[0])
		STR_COPY(result->no_stacks, source->no_stacks);
}

int tracing_open(const struct trace_request *request, struct noise_result *result,
		 struct trace_source **out, struct error *err)
{
	int rc = trace_source_open(request, out, err);

	if (rc < 0)
		return rc;
	describe_source(*out, result);
	return 0;
}
