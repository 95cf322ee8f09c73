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

static int go_untraced(struct cpu_queues *queues, struct noise_result *result, const char *reason,
		       struct error *err)
{
	return cpu_queues_go_untraced(queues, result, reason) < 0 ? error_no_memory(err) : 0;
}

int tracing_open_for_probes(const struct noise_setup *setup, struct cpu_queues *queues,
			    const struct cpuset *probed, struct noise_result *result,
			    struct trace_source **out, struct error *err)
{
	struct trace_request request = tracing_request(setup, queues);
	bool follows_threads = setup->options.depth == NOISE_CAUSES;
	struct error why;

	if (setup->options.depth == NOISE_GAPS)
		return go_untraced(queues, result, "causes were not asked for", err);
	if (follows_threads)
		request.wants |= TRACE_WANT_THREADS;
	request.measurers_sleep = setup->options.sleep.period_ns;

	int rc = tracing_open(&request, result, out, &why);
	if (rc < 0 && setup->options.source != TRACE_SOURCE_AUTO)
		return error_set(err, -rc, "%s", why.text);
	if (rc < 0)
		return go_untraced(queues, result, why.text, err);
	if (!follows_threads)
		return 0;
	FOR_EACH(queue, queues->queues, queues->count) {
		queue->delayed = delayed_threads_new(setup, probed, queue->cpu);
		if (!queue->delayed)
			return error_no_memory(err);
	}
	return 0;
}

int tracing_finish_probed_cpu(const struct noise_setup *setup, const struct cpu_queue *queue,
			      uint64_t generation, struct noise_result *result)
{
	struct noise_cpu *cpu = queue->result;

	/* A cpuset may have put the thread back before we saw that it had been moved. */
	if (!cpu->caveat[0] && host_cpu_generation(setup->host, cpu->cpu, 0) != generation)
		STR_COPY(cpu->caveat, "it went offline for a while");
	if (!queue->delayed)
		return 0;
	delayed_threads_advance(queue->delayed, queue->flushed_ns);
	return delayed_threads_report(queue->delayed, result);
}
