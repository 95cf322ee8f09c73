/* Scrapes one of Prometheus's exporters at an interval. */

#include <string.h>

#include "agent/delivery/http_client.h"
#include "agent/receivers/exposition_text.h"
#include "agent/receivers/receiver.h"
#include "base/duration.h"
#include "base/thread.h"
#include "base/waiter.h"

#define LEAST_INTERVAL_NS (10 * NS_PER_MS)
#define LEAST_TIMEOUT_NS (5 * NS_PER_S)

struct prometheus_receiver {
	struct receiver receiver;
	const char *address, *port, *path;
	uint64_t interval_ns;
	bool uses_tls;
	struct trust trust;
	struct http_client client;
	struct buf url;
	struct thread thread;
	struct waiter waiter;
	atomic_bool is_stopping;
};

#define AT(member) offsetof(struct prometheus_receiver, member)

static void list_options(struct receiver *receiver, struct option_table *tables)
{
	static const struct option_row rows[] = {
		{ "address", option_name, AT(address), true },
		{ "port", option_port, AT(port), true },
		{ "path", option_text, AT(path) },
		{ "interval", option_duration, AT(interval_ns) },
		{ "ssl", option_switch, AT(uses_tls) },
		{ "timeout", option_duration, AT(client.timeout_ns) },
		{ "username", option_text, AT(client.username) },
		{ "password", option_text, AT(client.password) },
		{ "proxy", option_proxy, AT(client.proxy.key) },
		{ 0 },
	};
	struct prometheus_receiver *self = (void *)receiver;

	self->waiter = (struct waiter)WAITER_CLOSED;
	tables[0] = (struct option_table){ rows, self };
	tables[1] = (struct option_table){ trust_options, &self->trust };
}

static int configure(struct receiver *receiver, struct error *err)
{
	struct prometheus_receiver *self = (void *)receiver;
	struct http_client *client = &self->client;
	const char *path = self->path ?: "metrics";
	bool needs_brackets = strchr(self->address, ':') && self->address[0] != '[';

	if (!self->port)
		return node_fail(receiver->node, err, "its port is empty");
	if (strpbrk(self->address, "/@?# "))
		return node_fail(node_find(receiver->node, "address"), err,
				 "must be a host's name or address alone; see port, path and ssl");
	self->interval_ns =
		MAX(self->interval_ns ?: receiver->context->interval_ns, LEAST_INTERVAL_NS);
	buf_printf(&self->url, "%s://%s%s%s:%s/%s", self->uses_tls ? "https" : "http",
		   needs_brackets ? "[" : "", self->address, needs_brackets ? "]" : "", self->port,
		   path + (*path == '/'));
	if (self->url.failed)
		return error_no_memory(err);
	client->url = self->url.data;
	client->timeout_ns = client->timeout_ns ?: MAX(self->interval_ns, LEAST_TIMEOUT_NS);
	client->idle_ns = 2 * self->interval_ns + NS_PER_S;
	client->trust = &self->trust;
	client->names = receiver->context->names;

	int rc = http_client_prepare(client, err);
	return rc < 0 ? node_wrap(receiver->node, err, rc) : 0;
}

static const char *target(const struct receiver *receiver)
{
	return ((const struct prometheus_receiver *)receiver)->client.target.shown;
}

static void take_page(struct receiver *receiver, struct buf *page, int64_t time_ns)
{
	struct message_emitter *out = receiver->out;
	size_t number = 0, bad_count = 0, first_bad = 0;
	struct message message;

	for (char *rest = page->data, *line; (line = strsep(&rest, "\n"));) {
		enum exposition_text_line kind =
			strlen(line) > receiver->max_line_bytes
				? EXPOSITION_BAD
				: exposition_text_parse(line, time_ns, &message);

		number++;
		if (kind == EXPOSITION_BAD && !bad_count++)
			first_bad = number;
		if (kind != EXPOSITION_SAMPLE)
			continue;
		message_set_meta(&message, "source", receiver->source);
		out->emit(out, &message);
	}
	if (bad_count) {
		notices_report(
			&receiver->notices,
			"lines that are not in Prometheus's text format are skipped\t(%zu of "
			"%s, first line %zu)",
			bad_count, target(receiver), first_bad);
		out->reject(out, bad_count);
	}
	out->flush(out);
}

static void *scrape(void *context)
{
	struct prometheus_receiver *self = context;
	struct receiver *receiver = &self->receiver;
	uint64_t due_ns = clock_ns(CLOCK_MONOTONIC);
	struct error why;

	do {
		AUTO_BUF struct buf page = { 0 };
		int64_t time_ns = (int64_t)clock_ns(CLOCK_REALTIME);

		if (http_client_get(&self->client, &page, &self->is_stopping, &why) == 0)
			take_page(receiver, &page, time_ns);
		else if (!self->is_stopping)
			notices_report(&receiver->notices, "%s", why.text);
		notices_end_round(&receiver->notices);
		/* The scrapes that a slow one has overlapped are skipped. */
		due_ns += roundup(clock_ns(CLOCK_MONOTONIC) - due_ns + 1, self->interval_ns);
	} while (waiter_wait(&self->waiter, due_ns, NULL, 0) != -EINTR);
	return NULL;
}

static int start(struct receiver *receiver, struct error *err)
{
	struct prometheus_receiver *self = (void *)receiver;
	int rc = waiter_open(&self->waiter, err);

	return rc < 0 ? rc : thread_start(&self->thread, "scrape", scrape, self, err);
}

static void stop(struct receiver *receiver)
{
	struct prometheus_receiver *self = (void *)receiver;

	self->is_stopping = true;
	if (self->thread.is_running)
		waiter_wake(&self->waiter);
	thread_join(&self->thread, UINT64_MAX);
}

static void close_receiver(struct receiver *receiver)
{
	struct prometheus_receiver *self = (void *)receiver;

	waiter_close(&self->waiter);
	http_client_close(&self->client);
	buf_free(&self->url);
}

const struct receiver_type prometheus_receiver = {
	.name = "prometheus",
	.source = "PrometheusReceiver",
	.size = sizeof(struct prometheus_receiver),
	.list_options = list_options,
	.configure = configure,
	.target = target,
	.start = start,
	.stop = stop,
	.close = close_receiver,
};
