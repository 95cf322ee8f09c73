/* Takes line protocol in POST requests. */

#include <strings.h>

#include "agent/delivery/gzip.h"
#include "agent/delivery/http_server.h"
#include "agent/receivers/receiver.h"

struct http_receiver {
	struct receiver receiver;
	struct listener listener;
	uint64_t max_body_bytes;
	struct http_server *server;
};

static void list_options(struct receiver *receiver, struct option_table *tables)
{
	static const struct option_row rows[] = {
		{ "max_body_bytes", option_bytes, offsetof(struct http_receiver, max_body_bytes) },
		{ 0 }
	};

	tables[0] = (struct option_table){ rows, receiver };
	tables[1] = (struct option_table){ listener_options,
					   &((struct http_receiver *)receiver)->listener };
}

static int configure(struct receiver *receiver, struct error *err)
{
	struct http_receiver *self = (void *)receiver;
	struct listener *listener = &self->listener;

	listener->names = receiver->context->names;
	listener->port = listener->port ?: "8080";
	self->max_body_bytes = MIN(self->max_body_bytes ?: 8 << 20, 1 << 30);

	int rc = listener_configure(listener, receiver->node, err);
	if (rc < 0)
		return rc;
	if (!listener_is_local(listener) && !*listener->password)
		node_warn(receiver->node,
			  "listens beyond loopback without a password, so anyone who can reach it "
			  "can write metrics; set address, or username and password");
	rc = http_server_prepare(err);
	return rc < 0 ? node_wrap(receiver->node, err, rc) : 0;
}

static const char *target(const struct receiver *receiver)
{
	return ((const struct http_receiver *)receiver)->listener.target;
}

static void count_refusal(void *receiver)
{
	stats_add(&((struct receiver *)receiver)->stats, &(struct stats_flow){ .failed = 1 });
}

static void unpack(const struct http_receiver *self, struct http_request *request)
{
	const char *encoding = http_request_header(request, "Content-Encoding");
	struct buf plain = { 0 };

	if (!encoding || !*encoding || !strcasecmp(encoding, "identity"))
		return;
	if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0) {
		http_request_refuse(request, 415, "the only Content-Encoding is gzip");
		return;
	}

	int rc = gzip_unpack(buf_str(&request->body), request->body.length, self->max_body_bytes,
			     &plain);
	buf_free(&request->body);
	request->body = plain;
	if (rc == -EFBIG)
		http_request_refuse(request, 413,
				    "the body inflates to more than max_body_bytes, %ju",
				    (uintmax_t)self->max_body_bytes);
	else if (rc == -ENOMEM)
		http_request_refuse(request, 503, "out of memory");
	else if (rc < 0)
		http_request_refuse(request, 400, "the gzip body is damaged or truncated");
}

static void serve(void *context, struct http_request *request)
{
	struct receiver *receiver = context;
	const char *precision = http_request_argument(request, "precision") ?: "";
	const struct receiver_line_defaults defaults = {
		precision_parse_received(precision), http_request_argument(request, "cluster")
	};
	struct error why;

	if (*precision && !defaults.precision_ns)
		http_request_refuse(request, 400, "precision must be s, ms, us or ns, or m or h");
	else
		unpack(context, request);
	if (request->status == 200 &&
	    !receiver->out->admit(receiver->out, request->body.length, false))
		http_request_refuse(request, 503, "no sink has room; nothing was taken");
	if (request->status != 200) {
		count_refusal(receiver);
		return;
	}
	if (receiver_take(receiver, request->body.data, request->body.length, &defaults, &why) < 0)
		http_request_refuse(request, 400, "%s; the good lines were taken", why.text);
	receiver->out->flush(receiver->out);
}

static int open_receiver(struct receiver *receiver, struct receiver *const *running, size_t count,
			 struct error *err)
{
	struct http_receiver *self = (void *)receiver;
	const struct http_service service = { &self->listener, "POST",	      self->max_body_bytes,
					      serve,	       count_refusal, self };
	const struct listener *predecessor = NULL;

	FOR_EACH(other, running, count)
		if ((*other)->type == receiver->type &&
		    listener_shares_socket(&self->listener,
					   &((struct http_receiver *)*other)->listener))
			predecessor = &((struct http_receiver *)*other)->listener;
	int rc = listener_open(&self->listener, predecessor, err);
	if (rc < 0)
		return rc;
	return http_server_new(&service, &self->server, err);
}

static int start(struct receiver *receiver, struct error *err)
{
	return http_server_start(((struct http_receiver *)receiver)->server, err);
}

static void stop(struct receiver *receiver)
{
	http_server_free(MOVE(((struct http_receiver *)receiver)->server));
}

static void close_receiver(struct receiver *receiver)
{
	listener_close(&((struct http_receiver *)receiver)->listener);
}

const struct receiver_type http_receiver = {
	.name = "http",
	.source = "HttpReceiver",
	.size = sizeof(struct http_receiver),
	.list_options = list_options,
	.configure = configure,
	.target = target,
	.open = open_receiver,
	.start = start,
	.stop = stop,
	.close = close_receiver,
};
