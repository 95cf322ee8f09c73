/*
 * The source for the osnoise tracer's events. It records them in a tracefs instance of its own,
 * on the same clock as the tracer's samples.
 */

#include "trace/clock.h"
#include "trace/decode.h"
#include "trace/tracefs_buffer.h"

struct tracefs_source {
	struct trace_source base;
	struct trace_request request;
	struct tracefs_instance instance;
	struct tracepoints points;
	struct trace_decoder decoder;
	struct cpu_buffer {
		struct tracefs_buffer *buffer;
	} * buffers;
	size_t buffer_count;
};

extern const struct trace_source_ops tracefs_source_ops;

static void source_free(struct tracefs_source *source)
{
	FOR_EACH(slot, source->buffers, source->buffer_count)
		tracefs_buffer_close(slot->buffer);
	tracefs_instance_destroy(&source->instance);
	tracepoints_free(&source->points);
	free(source->buffers);
	free(source);
}
DEFINE_AUTO(struct tracefs_source *, source_free)

static int open_buffers(struct tracefs_source *source, struct error *err)
{
	const struct trace_request *request = &source->request;
	/* Wakers and senders are recorded on their own CPUs. */
	const struct cpuset *cpus = request->wants & TRACE_WANT_DETAILS ? &request->host->online
									: &request->targets->cpus;

	CPUSET_FOR_EACH(cpu, cpus) {
		struct cpu_buffer *slot = ARRAY_PUSH(source->buffers, source->buffer_count);
		if (!slot)
			return error_no_memory(err);

		int rc = tracefs_buffer_open(&slot->buffer, &source->instance, cpu, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int tracefs_source_open(const struct trace_request *request, struct trace_source **out,
			       struct error *err)
{
	if (!request->tracefs)
		return error_set(err, EACCES, "%s", request->no_tracefs);

	AUTO(source_free) struct tracefs_source *source = calloc(1, sizeof(*source));
	if (!source)
		return error_no_memory(err);
	source->base.ops = &tracefs_source_ops;
	source->request = *request;

	int rc = tracepoints_load(request->tracefs, request->wants, &source->points, err);
	if (rc < 0)
		return rc;
	trace_decoder_init(&source->decoder, &source->points, request);
	rc = tracefs_instance_create(&source->instance, request->tracefs, "causes", err);
	if (rc < 0)
		return rc;
	rc = tracepoints_enable(&source->points, &source->instance, &request->targets->cpus, err);
	if (rc < 0)
		return rc;
	rc = open_buffers(source, err);
	if (rc < 0)
		return rc;
	rc = tracefs_instance_write(&source->instance, "1", err, "tracing_on");
	if (rc < 0)
		return rc;
	*out = &MOVE(source)->base;
	return 0;
}

static void take_record(void *context, int cpu, uint64_t time_ns, struct trace_data data)
{
	struct tracefs_source *source = context;
	struct trace_sample sample = {
		.cpu = cpu,
		.time_ns = time_ns + source->request.tracer_offset_ns,
		.clock_offset_ns = source->request.tracer_offset_ns,
		.data = data,
	};

	trace_decode(&source->decoder, &sample);
}

/* The tracer writes an event when its subject ends, so a loss may reach back without limit. */
static void take_loss(void *context, int cpu, uint64_t time_ns, uint64_t count)
{
	const struct trace_request *request = &((struct tracefs_source *)context)->request;
	const struct trace_sink *sink = &request->sink;
	uint64_t end_ns = time_ns + request->tracer_offset_ns;

	sink->on_loss(sink->context, cpu, count);
	sink->on_event(sink->context, &(struct trace_event){ 0, TRACE_LOST_BEGIN, cpu });
	sink->on_event(sink->context, &(struct trace_event){ end_ns, TRACE_LOST_END, cpu });
}

static bool is_past_limit(const struct tracefs_source *source, const struct tracefs_buffer *buffer,
			  const struct trace_drain_limit *limit)
{
	uint64_t read_ns = tracefs_buffer_read_up_to_ns(buffer) + source->request.tracer_offset_ns;

	return limit && read_ns > limit->needed_ns && clock_ns(NOISE_CLOCK) >= limit->deadline_ns;
}

static void tracefs_source_drain(struct trace_source *base, const struct trace_drain_limit *limit)
{
	struct tracefs_source *source = (struct tracefs_source *)base;
	const struct tracefs_buffer_visitor visitor = { take_record, take_loss, source };

	FOR_EACH(slot, source->buffers, source->buffer_count)
		while (tracefs_buffer_read_page(slot->buffer, &visitor))
			if (is_past_limit(source, slot->buffer, limit))
				break;
}

static void tracefs_source_close(struct trace_source *base)
{
	source_free((struct tracefs_source *)base);
}

const struct trace_source_ops tracefs_source_ops = {
	.name = "tracefs",
	.supplies = TRACE_WANT_TRACER | TRACE_WANT_DETAILS,
	.open = tracefs_source_open,
	.drain = tracefs_source_drain,
	.close = tracefs_source_close,
};
