/* The table of receiver types, the options that all share, and the decoding of what arrives. */

#include "agent/receivers/receiver.h"

#include "base/duration.h"
#include "base/log.h"

#define AT(member) offsetof(struct receiver, member)

extern const struct receiver_type http_receiver, nats_receiver, prometheus_receiver;

static const struct option_type_row types[] = {
	{ "http", HAS_MICROHTTPD ? &http_receiver : NULL, "microhttpd" },
	{ "nats", HAS_NATS ? &nats_receiver : NULL, "nats" },
	{ "prometheus", HAS_CURL ? &prometheus_receiver : NULL, "curl" },
};

static const struct option_row common_options[] = {
	{ "type" },
	{ "process_messages process_message", option_object, AT(rules.rules) },
	{ "precision", option_precision, AT(precision_ns) },
	{ "max_line_bytes", option_bytes, AT(max_line_bytes) },
	{ 0 },
};

static void log_notice(void *context, const char *text, bool has_cleared)
{
	const struct receiver *receiver = context;

	log_at(has_cleared ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "receiver %s: %s%s",
	       receiver->node->key, has_cleared ? "this no longer holds: " : "", text);
}

int receiver_new(const struct config_node *node, struct context *context, struct receiver **out,
		 struct error *err)
{
	int rc = options_find_type(
		node, "receiver", types, ARRAY_SIZE(types), "redfish ipmi eecpt appmetrics",
		" (keep cc-metric-collector for it, and send that to our http receiver)", err);
	if (rc < 0)
		return rc;

	const struct receiver_type *type = types[rc].type;
	AUTO_FREE struct receiver *receiver = calloc(1, type->size);
	if (!receiver)
		return error_no_memory(err);
	*receiver = (struct receiver){ { "receiver", node->key },
				       type,
				       node,
				       context,
				       .rules.scope = &context->scope,
				       .notices = { log_notice, receiver } };
	STR_FORMAT(receiver->source, "%s(%.100s)", type->source, node->key);

	struct option_table tables[4] = { { common_options, receiver } };
	type->list_options(receiver, tables + 1);
	rc = options_read_all(node, tables, ARRAY_SIZE(tables), err);
	if (rc < 0)
		return rc;
	receiver->max_line_bytes = receiver->max_line_bytes ?: LINE_LIMIT;
	rc = type->configure(receiver, err);
	if (rc == 0)
		rc = processor_new(&receiver->rules, &receiver->processor, err);
	if (rc < 0) {
		receiver_free(MOVE(receiver));
		return rc;
	}
	*out = MOVE(receiver);
	return 0;
}

void receiver_free(struct receiver *receiver)
{
	if (!receiver)
		return;
	receiver->type->stop(receiver);
	receiver->type->close(receiver);
	processor_free(receiver->processor);
	notices_free(&receiver->notices);
	free(receiver);
}

int receiver_take(struct receiver *receiver, char *text, size_t length,
		  const struct receiver_line_defaults *defaults, struct error *err)
{
	struct metric_decoder decoder = { text, text ? text + length : NULL,
					  defaults->precision_ns ?: receiver->precision_ns,
					  (int64_t)clock_ns(CLOCK_REALTIME),
					  receiver->max_line_bytes };
	struct message_emitter *out = receiver->out;
	bool has_cluster = defaults->cluster && *defaults->cluster;
	struct message message;

	while (line_decode(&decoder, &message)) {
		message.meta.items[message.meta.count++] =
			(struct message_pair){ "source", receiver->source };
		if (has_cluster && !pairs_get(&message.tags, "cluster"))
			message_set_tag(&message, "cluster", defaults->cluster);
		out->emit(out, &message);
	}
	if (!decoder.bad_count)
		return 0;
	decoder_explain(&decoder, err->text, sizeof(err->text));
	notices_report_once(&receiver->notices, "bad lines are skipped and counted, such as\t%s",
			    err->text);
	out->reject(out, decoder.bad_count);
	return -EINVAL;
}
