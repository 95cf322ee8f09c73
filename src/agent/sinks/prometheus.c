/* Serves the latest values, for Prometheus to scrape. */

#include <pthread.h>

#include "agent/delivery/http_server.h"
#include "agent/metric/decode.h"
#include "agent/sinks/exposition.h"
#include "agent/sinks/sink.h"
#include "base/duration.h"

#define LIFE_INTERVALS 5
#define OTHER_LIFE_NS (300 * NS_PER_S)

struct prometheus_sink {
	struct sink sink;
	struct listener listener;
	bool has_namespaces;
	uint64_t life_ns, sweep_ns;
	struct http_server *server;
	struct buf lines;
	pthread_mutex_t lock;
	struct exposition exposition;
};

#define AT(member) offsetof(struct prometheus_sink, member)

static struct option_table more_options(struct sink *sink)
{
	return (struct option_table){ listener_options,
				      &((struct prometheus_sink *)sink)->listener };
}

static int configure(struct sink *sink, struct error *err)
{
	struct prometheus_sink *self = (void *)sink;
	struct exposition *exposition = &self->exposition;
	int rc = listener_configure(&self->listener, sink->node, err);

	if (rc < 0)
		return rc;
	self->listener.names = sink->context->names;
	self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	sink->rules.group_tag = self->has_namespaces ? GROUP_TAG : NULL;
	exposition->hostname_tag = sink->context->hostname_tag;
	exposition->hostname = sink->context->scope.hostname;
	exposition->own_life_ns = self->life_ns ?: LIFE_INTERVALS * sink->context->interval_ns;
	exposition->other_life_ns = self->life_ns ?: MAX(exposition->own_life_ns, OTHER_LIFE_NS);
	exposition->max_series = exposition->max_series ?: 200000;
	rc = http_server_prepare(err);
	return rc < 0 ? node_wrap(sink->node, err, rc) : 0;
}

static const char *target(const struct sink *sink)
{
	return ((const struct prometheus_sink *)sink)->listener.target;
}

static bool has_same_target(const struct sink *sink, const struct sink *other)
{
	return listener_shares_socket(&((const struct prometheus_sink *)sink)->listener,
				      &((const struct prometheus_sink *)other)->listener);
}

static void serve(void *sink, struct http_request *request)
{
	struct prometheus_sink *self = sink;

	request->type = "text/plain; version=0.0.4; charset=utf-8";
	pthread_mutex_lock(&self->lock);
	exposition_expire(&self->exposition, clock_ns(CLOCK_MONOTONIC));
	exposition_write(&self->exposition, &request->answer);
	pthread_mutex_unlock(&self->lock);
}

static int open_sink(struct sink *sink, const struct sink *predecessor, struct error *err)
{
	struct prometheus_sink *self = (void *)sink;
	const struct prometheus_sink *old = (const void *)predecessor;
	const struct http_service service = { &self->listener, "GET", 0, serve, .context = self };
	int rc = listener_open(&self->listener, old ? &old->listener : NULL, err);

	if (rc < 0)
		return rc;
	return http_server_new(&service, &self->server, err);
}

static int start(struct sink *sink, struct error *err)
{
	return http_server_start(((struct prometheus_sink *)sink)->server, err);
}

static void stop(struct sink *sink)
{
	struct prometheus_sink *self = (void *)sink;

	http_server_free(MOVE(self->server));
	listener_close(&self->listener);
}

/* A batch is taken whole, so that a scrape sees no half of a histogram. */
static int take(void *sink, struct queue_batch *batch, struct error *err)
{
	struct prometheus_sink *self = sink;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct exposition_time now = { now_ns, (int64_t)clock_ns(CLOCK_REALTIME) };
	struct message message;

	buf_clear(&self->lines);
	buf_add(&self->lines, batch->lines, batch->length);
	if (self->lines.failed)
		return error_set(err, EAGAIN, "out of memory");

	struct metric_decoder decoder = { self->lines.data, self->lines.data + self->lines.length,
					  1 };
	pthread_mutex_lock(&self->lock);
	if (now_ns >= self->sweep_ns) {
		exposition_expire(&self->exposition, now_ns);
		self->sweep_ns = now_ns + self->exposition.own_life_ns;
	}
	err->text[0] = '\0';
	while (line_decode(&decoder, &message)) {
		const struct message_field *value = message_field(&message, "value");
		bool is_metric = value && value->type != FIELD_STRING;

		if (is_metric && exposition_take(&self->exposition, &message, now))
			continue;
		batch->refused_count++;
		if (is_metric)
			error_format(err, "max_series is reached (raise it), or a series' labels "
					  "are longer than 1 KiB");
	}
	pthread_mutex_unlock(&self->lock);
	return 0;
}

static void close_sink(struct sink *sink)
{
	struct prometheus_sink *self = (void *)sink;

	stop(sink);
	exposition_free(&self->exposition);
	buf_free(&self->lines);
}

const struct sink_type prometheus_sink = {
	.name = "prometheus",
	.size = sizeof(struct prometheus_sink),
	.options =
		(const struct option_row[]){
			{ "group_as_namespace", option_switch, AT(has_namespaces) },
			{ "expire_after", option_duration, AT(life_ns) },
			{ "max_series", option_count, AT(exposition.max_series) },
			{ 0 },
		},
	.more_options = more_options,
	.configure = configure,
	.target = target,
	.open = open_sink,
	.has_same_target = has_same_target,
	.start = start,
	.stop = stop,
	.send = take,
	.close = close_sink,
};
