/* The table of sink types, the options that all share, and the way from a message to the queue. */

#include "agent/sinks/sink.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/delivery/spool.h"
#include "agent/metric/decode.h"
#include "agent/sinks/overwrites.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/outfile.h"

#define SINK_BUFFER_BYTES (64U << 10)
#define AT(member) offsetof(struct sink, member)

extern const struct sink_type stdout_sink, http_sink, influxdb_sink, influxasync_sink, nats_sink,
	prometheus_sink, ganglia_sink, libganglia_sink;

static const struct option_type_row types[] = {
	{ "stdout", &stdout_sink },
	{ "http", HAS_CURL ? &http_sink : NULL, "curl" },
	{ "influxdb", HAS_CURL ? &influxdb_sink : NULL, "curl" },
	{ "influxasync", HAS_CURL ? &influxasync_sink : NULL, "curl" },
	{ "nats", HAS_NATS ? &nats_sink : NULL, "nats" },
	{ "prometheus", HAS_MICROHTTPD ? &prometheus_sink : NULL, "microhttpd" },
	{ "ganglia", &ganglia_sink },
	{ "libganglia", &libganglia_sink },
};

static int read_meta_as_tags(const struct config_node *node, void *place, struct error *err)
{
	struct processor_request *rules = place;

	return node->kind == NODE_BOOL ? option_switch(node, &rules->has_all_meta_as_tags, err)
				       : option_texts(node, &rules->meta_as_tags, err);
}

static const struct option_row common_options[] = {
	{ "type" },
	{ "meta_as_tags", read_meta_as_tags, AT(rules) },
	{ "process_messages process_message", option_object, AT(rules.rules) },
	{ "max_queue_bytes", option_bytes, AT(request.max_bytes) },
	{ "spool_dir", option_text, AT(request.spool_folder) },
	{ "max_spool_bytes", option_bytes, AT(request.max_spool_bytes) },
	{ 0 },
};

static const struct option_row remote_options[] = {
	{ "precision", option_precision, AT(request.format.precision_ns) },
	{ "uint_as_int", option_switch, AT(request.format.has_no_uints) },
	{ "flush_delay custom_flush_interval", option_duration, AT(request.delay_ns) },
	{ "batch_size", option_count, AT(request.batch_lines) },
	{ "max_batch_bytes", option_bytes, AT(request.batch_bytes) },
	{ "retry_interval", option_duration, AT(request.first_pause_ns) },
	{ "max_retry_interval", option_duration, AT(request.longest_pause_ns) },
	{ "retry_exponential_base", option_count, AT(request.pause_factor) },
	/* These are accepted and ignored: no number of failed attempts drops a line. */
	{ "max_retries" },
	{ "max_retry_time" },
	{ "max_retry_attempts" },
	{ "warn_of_overwrites", option_opposite, AT(skips_overwrite_check) },
	{ 0 },
};

static int complete_request(struct sink *sink, struct error *err)
{
	struct queue_request *request = &sink->request;

	request->max_bytes = request->max_bytes ?: 32 << 20;
	request->max_spool_bytes = request->max_spool_bytes ?: 1 << 30;
	request->batch_bytes = MIN(request->batch_bytes ?: 1 << 20, 64 << 20);
	request->first_pause_ns = MAX(request->first_pause_ns ?: NS_PER_S / 2, 10 * NS_PER_MS);
	request->longest_pause_ns =
		MAX(request->longest_pause_ns ?: MAX(10 * NS_PER_S, request->first_pause_ns),
		    10 * NS_PER_MS);
	request->first_pause_ns = MIN(request->first_pause_ns, request->longest_pause_ns);
	request->pause_factor = request->pause_factor ?: 2;
	if (!request->spool_folder || !*request->spool_folder) {
		request->spool_folder = NULL;
		return 0;
	}

	const struct config_node *folder = node_find(sink->node, "spool_dir");
	const char *warning = spool_folder_warning(request->spool_folder);
	int rc = spool_prepare(err);
	if (warning)
		node_warn(folder, "%.200s %s", request->spool_folder, warning);
	return rc < 0 ? node_wrap(folder, err, rc) : 0;
}

static int configure(struct sink *sink, struct error *err)
{
	int rc = sink->type->configure(sink, err);

	if (rc < 0)
		return rc;
	rc = complete_request(sink, err);
	if (rc < 0)
		return rc;
	return processor_new(&sink->rules, &sink->processor, err);
}

static void add_queue(struct stats *stats, struct stats_flow *sum)
{
	queue_count(((struct sink *)stats)->queue, sum);
}

int sink_new(const struct config_node *node, struct context *context, struct sink **out,
	     struct error *err)
{
	int rc = options_find_type(node, "sink", types, ARRAY_SIZE(types), "questdb",
				   " (use prometheus, or keep cc-metric-collector for it, and feed "
				   "that through our http sink)",
				   err);
	if (rc < 0)
		return rc;

	const struct sink_type *type = types[rc].type;
	AUTO_FREE struct sink *sink = calloc(1, type->size);
	if (!sink)
		return error_no_memory(err);
	*sink = (struct sink){ { "sink", node->key, add_queue },
			       type,
			       node,
			       context,
			       .rules.scope = &context->scope };
	sink->request = (struct queue_request){ node->key,
						{ type->is_remote ? NS_PER_S : 1 },
						.delays_full_batches = context->aligns_ticks,
						.delay_ns = type->delay_ns,
						.batch_lines = type->batch_lines,
						.send = type->send,
						.context = sink };

	const struct option_table tables[] = { { common_options, sink },
					       { trust_options, &sink->trust },
					       { type->is_remote ? remote_options : NULL, sink },
					       { type->options, sink },
					       type->more_options ? type->more_options(sink)
								  : (struct option_table){ 0 } };
	rc = options_read_all(node, tables, ARRAY_SIZE(tables), err);
	if (rc < 0)
		return rc;
	rc = configure(sink, err);
	if (rc < 0) {
		sink_free(MOVE(sink));
		return rc;
	}
	*out = MOVE(sink);
	return 0;
}

void sink_expect_metric_store(struct sink *sink)
{
	int64_t precision_ns = sink->request.format.precision_ns;

	if (sink->skips_overwrite_check)
		return;
	sink->overwrites = overwrites_new(sink->node->key);
	if (precision_ns != NS_PER_S)
		node_warn(sink->node,
			  "its precision is %s, but cc-metric-store reads only s, and dates other "
			  "lines at their arrival; for another store, set warn_of_overwrites to "
			  "false",
			  precision_name(precision_ns));
}

bool sink_has_same_target(const struct sink *sink, const struct sink *other)
{
	const struct sink_type *type = sink->type;

	if (type != other->type)
		return false;
	if (type->has_same_target)
		return type->has_same_target(sink, other);
	return str_equal(type->target(sink), type->target(other));
}

/* A failure is only logged: the sink still works from memory. */
static void make_spool_folder(const struct sink *sink)
{
	const struct user *user = sink->context->user;
	const char *folder = sink->request.spool_folder;
	struct error why;

	if (!folder || access(folder, F_OK) == 0)
		return;
	int rc = outfile_make_directory(folder, 0700, &why);
	if (rc == 0 && user->name && chown(folder, user->uid, user->gid) < 0)
		rc = error_system(&why, errno, "cannot change the owner of %s", folder);
	if (rc < 0)
		log_at(LOG_LEVEL_ERROR, "sink %s: %s", sink->node->key, why.text);
}

int sink_open(struct sink *sink, const struct sink *predecessor, struct error *err)
{
	int rc = sink->type->open ? sink->type->open(sink, predecessor, err) : 0;

	if (rc == 0)
		rc = queue_new(&sink->request, &sink->queue, err);
	if (rc < 0)
		return node_wrap(sink->node, err, rc);
	make_spool_folder(sink);
	return 0;
}

int sink_start(struct sink *sink, struct error *err)
{
	int rc = queue_start(sink->queue, err);

	if (rc < 0)
		return rc;
	stats_register(&sink->stats);
	return sink->type->start ? sink->type->start(sink, err) : 0;
}

void sink_describe(const struct sink *sink, struct buf *out)
{
	buf_printf(out, "sink %s: %s, to %s\n", sink->node->key, sink->type->name,
		   sink->type->target(sink));
	if (sink->request.spool_folder)
		buf_printf(out, "  spools up to %ju bytes in %s\n",
			   (uintmax_t)sink->request.max_spool_bytes, sink->request.spool_folder);
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	sink->type->close(sink);
	queue_free(sink->queue);
	overwrites_free(sink->overwrites);
	processor_free(sink->processor);
	free(sink);
}

void sink_buffer_take(struct sink_buffer *sink_buffer, struct message *message)
{
	struct sink *sink = sink_buffer->sink;
	size_t before = sink_buffer->lines.length;
	bool is_kept = processor_apply(sink->processor, message, &sink_buffer->flow.failed);
	const char *fault =
		is_kept ? line_encode(&sink_buffer->lines, message, &sink->request.format) : NULL;

	if (sink_buffer->lines.failed) {
		buf_cut(&sink_buffer->lines, before);
		fault = "memory ran out";
	}
	if (fault)
		queue_report_drop(sink->queue, fault, message->name);
	if (!is_kept || fault) {
		sink_buffer->flow.in++;
		sink_buffer->flow.dropped++;
		sink_buffer->flow.failed += fault != NULL;
		return;
	}
	sink_buffer->count++;
	if (sink->overwrites)
		overwrites_check(sink->overwrites, message);
	if (sink_buffer->lines.length >= SINK_BUFFER_BYTES)
		sink_buffer_flush(sink_buffer);
}

void sink_buffer_flush(struct sink_buffer *sink_buffer)
{
	if (sink_buffer->count)
		sink_buffer->ticket = queue_add(sink_buffer->sink->queue, &sink_buffer->lines,
						sink_buffer->count, sink_buffer->is_admitted);
	stats_add(&sink_buffer->sink->stats, &sink_buffer->flow);
	buf_clear(&sink_buffer->lines);
	sink_buffer->count = 0;
}
