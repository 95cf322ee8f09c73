/* The sink nats: it publishes to a subject. With JetStream, each batch is stored exactly once. */

#include <string.h>

#include "agent/delivery/nats_link.h"
#include "agent/sinks/sink.h"
#include "base/duration.h"
#include "base/text.h"

/* The id's header counts against the server's limit. */
#define HEADER_BYTES 128
#define INQUIRY_MS 500

struct nats_sink {
	struct sink sink;
	struct nats_link link;
};

static struct option_table link_options(struct sink *sink)
{
	return (struct option_table){ nats_link_options, &((struct nats_sink *)sink)->link };
}

static int configure(struct sink *sink, struct error *err)
{
	struct nats_link *link = &((struct nats_sink *)sink)->link;

	if (!link->hosts)
		return node_fail(sink->node, err, "the key host is missing");
	if (strpbrk(link->subject, "*>"))
		return node_fail(sink->node, err, "a subject to publish on cannot hold * or >");
	link->trust = &sink->trust;
	link->names = sink->context->names;
	sink->request.keeps_ids = link->uses_jetstream;
	sink_expect_metric_store(sink);
	return nats_link_configure(link, sink->node, err);
}

static const char *target(const struct sink *sink)
{
	return ((const struct nats_sink *)sink)->link.target;
}

/* The configured servers may all be down by now, so the announced ones are inherited. */
static int open_sink(struct sink *sink, const struct sink *predecessor, UNUSED struct error *err)
{
	if (predecessor)
		nats_servers_inherit(&((struct nats_sink *)sink)->link.servers,
				     &((struct nats_sink *)predecessor)->link.servers);
	return 0;
}

/* The server reports a missing stream by itself only if nobody at all listens on the subject. */
static bool lacks_stream(const struct nats_link *link)
{
	AUTO_BUF struct buf question = { 0 };
	natsMsg *answer = NULL;

	buf_puts(&question, "{\"subject\":");
	text_add_json(&question, link->subject);
	buf_puts(&question, "}");

	natsStatus status =
		nats.natsConnection_Request(&answer, link->connection, "$JS.API.STREAM.NAMES",
					    buf_str(&question), (int)question.length, INQUIRY_MS);
	if (status != NATS_OK)
		return status == NATS_NO_RESPONDERS;

	bool has_none = strstr(nats.natsMsg_GetData(answer) ?: "", "\"total\":0,");
	nats.natsMsg_Destroy(answer);
	return has_none;
}

static natsStatus transfer(const struct nats_link *link, const struct queue_batch *batch,
			   jsErrCode *code)
{
	natsStatus status;

	if (link->uses_jetstream) {
		status = nats.js_Publish(NULL, link->jetstream, link->subject, batch->lines,
					 (int)batch->length, &(jsPubOptions){ .MsgId = batch->id },
					 code);
		if (status == NATS_TIMEOUT && lacks_stream(link))
			return NATS_NO_RESPONDERS;
		return status;
	}
	status = nats.natsConnection_Publish(link->connection, link->subject, batch->lines,
					     (int)batch->length);
	if (status != NATS_OK)
		return status;
	return nats_link_flush(link, NATS_TIMEOUT_MS);
}

static int publish(void *sink, struct queue_batch *batch, struct error *err)
{
	struct nats_link *link = &((struct nats_sink *)sink)->link;
	int rc = nats_link_connect(link, batch->is_cancelled, err);
	struct watchdog watchdog;
	jsErrCode code = 0;

	if (rc < 0)
		return rc;

	int64_t most = MAX(nats.natsConnection_GetMaxPayload(link->connection) -
				   (link->uses_jetstream ? HEADER_BYTES : 0),
			   1);
	if (batch->length > (size_t)most) {
		batch->most_bytes = most;
		return error_set(err, EMSGSIZE,
				 "%s: a line is longer than the server's max_payload",
				 link->target);
	}
	rc = nats_link_watch(link, batch->is_cancelled, &watchdog, err);
	if (rc < 0)
		return rc;

	natsStatus status = transfer(link, batch, &code);
	watchdog_stop(&watchdog);
	if (code == JSStreamMessageExceedsMaximumErr)
		return error_set(err, EMSGSIZE,
				 "%s: a line is longer than the stream's max_msg_size",
				 link->target);
	if (code && status != NATS_NO_RESPONDERS)
		return error_set(err, EAGAIN,
				 "%s: the stream refuses them, with error %d; is it full?",
				 link->target, code);
	if (status == NATS_OK)
		return 0;
	nats_link_disconnect(link);
	rc = nats_link_explain(link, status, err);
	return status == NATS_TIMEOUT ? -ETIMEDOUT : rc;
}

static void close_sink(struct sink *sink)
{
	nats_link_free(&((struct nats_sink *)sink)->link);
}

const struct sink_type nats_sink = {
	.name = "nats",
	.size = sizeof(struct nats_sink),
	.more_options = link_options,
	.is_remote = true,
	.delay_ns = 5 * NS_PER_S,
	.configure = configure,
	.target = target,
	.open = open_sink,
	.send = publish,
	.close = close_sink,
};
