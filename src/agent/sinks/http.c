/* The sinks that post: http to any URL, and influxdb and influxasync to InfluxDB 2's API. */

#include <string.h>

#include "agent/delivery/http_client.h"
#include "agent/metric/decode.h"
#include "agent/sinks/sink.h"
#include "agent/sinks/url_precision.h"
#include "base/duration.h"

struct http_sink {
	struct sink sink;
	struct http_client client;
	const char *token;
	const char *host, *port, *bucket, *organization, *user;
	bool uses_tls;
	uint64_t interval_ms;
	struct buf url, authorization;
};

#define AT(member) offsetof(struct http_sink, member)

static int prepare(struct http_sink *self, struct error *err)
{
	struct http_client *client = &self->client;

	client->authorization = self->authorization.data;
	client->trust = &self->sink.trust;
	client->names = self->sink.context->names;
	client->idle_ns = client->idle_ns ?: 120 * NS_PER_S;

	if (self->url.failed || self->authorization.failed)
		return error_no_memory(err);

	int rc = http_client_prepare(client, err);
	return rc < 0 ? node_wrap(self->sink.node, err, rc) : 0;
}

static int configure_http(struct sink *sink, struct error *err)
{
	struct http_sink *self = (void *)sink;
	struct http_client *client = &self->client;

	if (!(client->username && *client->username) != !(client->password && *client->password))
		return node_fail(sink->node, err, "username and password must be given together");
	if (self->token && *self->token)
		buf_printf(&self->authorization, "Bearer %s", self->token);
	url_precision_settle(sink, client->url, &self->url);
	client->url = buf_str(&self->url);
	if (strstr(client->url, "/api/write"))
		sink_expect_metric_store(sink);
	client->timeout_ns = client->timeout_ns ?: 5 * NS_PER_S;
	return prepare(self, err);
}

static int configure_influx(struct sink *sink, struct error *err)
{
	struct http_sink *self = (void *)sink;
	bool is_ipv6 = strchr(self->host, ':') && *self->host != '[',
	     has_user = self->user && *self->user;

	buf_printf(&self->url, is_ipv6 ? "http%s://[%s]" : "http%s://%s", self->uses_tls ? "s" : "",
		   self->host);
	buf_printf(&self->url, ":%s/api/v2/write?bucket=", self->port ?: "8086");
	http_add_escaped(&self->url, self->bucket);
	buf_puts(&self->url, "&org=");
	http_add_escaped(&self->url, self->organization);
	buf_printf(&self->url, "&precision=%s", precision_name(sink->request.format.precision_ns));
	buf_printf(&self->authorization, "Token %s%s%s", has_user ? self->user : "",
		   has_user ? ":" : "", self->token);
	self->client.url = buf_str(&self->url);
	self->client.timeout_ns = self->client.timeout_ns ?: 20 * NS_PER_S;
	return prepare(self, err);
}

/* Here retry_interval is the longest pause. */
static int configure_async(struct sink *sink, struct error *err)
{
	const struct http_sink *self = (void *)sink;
	struct queue_request *request = &sink->request;

	if (self->interval_ms && !node_find(sink->node, "custom_flush_interval"))
		request->delay_ns = MIN(self->interval_ms, DURATION_MAX / NS_PER_MS) * NS_PER_MS;
	request->longest_pause_ns = request->longest_pause_ns ?: request->first_pause_ns;
	request->first_pause_ns = 0;
	return configure_influx(sink, err);
}

static const char *target(const struct sink *sink)
{
	return ((const struct http_sink *)sink)->client.target.shown;
}

static int post(void *sink, struct queue_batch *batch, struct error *err)
{
	return http_client_post(&((struct http_sink *)sink)->client, batch, err);
}

static void close_sink(struct sink *sink)
{
	struct http_sink *self = (void *)sink;

	http_client_close(&self->client);
	buf_free(&self->url);
	buf_free(&self->authorization);
}

static const struct option_row http_options[] = {
	{ "url", option_name, AT(client.url), true },
	{ "jwt", option_text, AT(token) },
	{ "username", option_text, AT(client.username) },
	{ "password", option_text, AT(client.password) },
	{ "timeout", option_duration, AT(client.timeout_ns) },
	{ "idle_connection_timeout", option_duration, AT(client.idle_ns) },
	{ "use_gzip", option_switch, AT(client.uses_gzip) },
	{ "proxy", option_proxy, AT(client.proxy.key) },
	{ 0 },
};

static const struct option_row influx_options[] = {
	{ "flush_interval", option_count, AT(interval_ms) }, /* influxasync's alone */
	{ "host", option_name, AT(host), true },
	{ "port", option_port, AT(port) },
	{ "database", option_name, AT(bucket), true },
	{ "organization", option_name, AT(organization), true },
	{ "password", option_text, AT(token), true },
	{ "user", option_text, AT(user) },
	{ "ssl", option_switch, AT(uses_tls) },
	{ "http_request_timeout", option_duration, AT(client.timeout_ns) },
	{ "use_gzip", option_switch, AT(client.uses_gzip) },
	{ "proxy", option_proxy, AT(client.proxy.key) },
	{ 0 },
};

#define POSTING                                                                              \
	.size = sizeof(struct http_sink), .is_remote = true, .target = target, .send = post, \
	.close = close_sink

const struct sink_type http_sink = { "http", POSTING, .options = http_options,
				     .delay_ns = 5 * NS_PER_S, .configure = configure_http };
const struct sink_type influxdb_sink = { "influxdb",
					 POSTING,
					 .options = influx_options + 1,
					 .delay_ns = NS_PER_S,
					 .batch_lines = 1000,
					 .configure = configure_influx };
const struct sink_type influxasync_sink = { "influxasync",
					    POSTING,
					    .options = influx_options,
					    .delay_ns = NS_PER_S,
					    .batch_lines = 5000,
					    .configure = configure_async };
