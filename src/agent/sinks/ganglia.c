/*
 * The sinks ganglia and libganglia, which both send to gmond over UDP. A packet has no time, so one
 * that cannot be sent is dropped: later it would pass for a current value.
 */
#include <net/if.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "agent/delivery/lookup.h"
#include "agent/metric/decode.h"
#include "agent/sinks/ganglia_config.h"
#include "agent/sinks/ganglia_packet.h"
#include "agent/sinks/sink.h"
#include "base/duration.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/notices.h"

#define DEFAULT_CONFIG "/etc/ganglia/gmond.conf"
#define ADDRESS_LIFE_NS (60 * NS_PER_S)
#define LOOKUP_NS (5 * NS_PER_S)
/* gmond's socket holds only a few hundred packets, so a large batch is spread out. */
#define BURST_METRICS 16
#define BURST_PAUSE_NS (2 * NS_PER_MS)
#define NODE_NAME_LIMIT 10000

/* The name of a metric that has been sent for the whole node. */
struct node_name {
	char text[256];
	UT_hash_handle hh;
};

struct ganglia_sink {
	struct sink sink;
	const char *path;
	struct ganglia_style style;
	struct ganglia_config config;
	struct buf target;
	struct node_name *node_names;
	struct notices notices;
};

/* What one batch is sent through. */
struct sockets {
	int fds[GANGLIA_CHANNEL_LIMIT];
	size_t count;
};

static void log_notice(void *context, const char *text, bool has_cleared)
{
	const struct sink *sink = context;

	log_at(has_cleared ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "sink %s: %s%s", sink->node->key,
	       has_cleared ? "this no longer holds: " : "", text);
}

static int configure(struct sink *sink, struct error *err)
{
	struct ganglia_sink *self = (void *)sink;
	int rc = ganglia_config_read(self->path && *self->path ? self->path : DEFAULT_CONFIG,
				     &self->config, err);

	/* Without gmond's file the node has no Ganglia, which is no fault of our configuration. */
	if (rc < 0)
		return node_wrap(sink->node, err, rc);
	self->notices = (struct notices){ log_notice, sink };
	sink->rules.has_all_meta_as_tags = true;
	sink->request.spool_folder = NULL;
	FOR_EACH(channel, self->config.channels, self->config.count)
		buf_printf(&self->target, "%s%s port %s", self->target.length ? ", " : "",
			   ganglia_channel_host(channel), channel->port);
	return self->target.failed ? error_no_memory(err) : 0;
}

static const char *target(const struct sink *sink)
{
	return buf_str(&((const struct ganglia_sink *)sink)->target);
}

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

/* Prefers IPv4, as gmond listens only for that unless it is told otherwise. */
static int find_address(const struct ganglia_sink *self, const struct queue_batch *batch,
			const char *host, const char *port, struct addrinfo **out,
			struct error *err)
{
	const struct lookup_request request = { host, ADDRESS_LIFE_NS,
						clock_ns(CLOCK_MONOTONIC) + LOOKUP_NS,
						batch->is_cancelled };
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_DGRAM };
	struct lookup_addresses addresses;

	if (!host_is_address(host)) {
		if (lookup_host(self->sink.context->names, &request, &addresses, err) < 0)
			return -EHOSTUNREACH;
		host = addresses.texts[0];
		for (size_t i = addresses.count; i-- > 0;)
			if (!strchr(addresses.texts[i], ':'))
				host = addresses.texts[i];
	}

	int code = getaddrinfo(host, port, &hints, out);
	return code ? error_set(err, EHOSTUNREACH, "%.200s: %s", host, gai_strerror(code)) : 0;
}

/* gmond tells its nodes apart by the address that they send from. */
static int bind_source(const struct ganglia_sink *self, const struct queue_batch *batch,
		       const struct ganglia_channel *channel, int fd, struct error *err)
{
	AUTO(freeaddrinfo) struct addrinfo *address = NULL;
	char source[GANGLIA_NAME_SIZE];

	STR_COPY(source, channel->bind);
	if (!source[0] &&
	    str_has_word("yes true on Yes True On YES TRUE ON", channel->bind_hostname))
		gethostname(source, sizeof(source) - 1);
	if (!source[0])
		return 0;

	int rc = find_address(self, batch, source, "0", &address, err);
	if (rc == 0 && bind(fd, address->ai_addr, address->ai_addrlen) < 0)
		return error_system(err, errno, "cannot send from %s", source);
	return rc;
}

static int choose_multicast(const struct ganglia_channel *channel, int fd, int family,
			    struct error *err)
{
	int hops = channel->ttl[0] ? (int)strtol(channel->ttl, NULL, 10) : 1;
	int index = channel->mcast_if[0] ? (int)if_nametoindex(channel->mcast_if) : 0;
	bool has_failed = channel->mcast_if[0] && !index;

	if (family == AF_INET6)
		has_failed =
			has_failed ||
			setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, &hops, sizeof(hops)) ||
			setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, &index, sizeof(index));
	else
		has_failed = has_failed ||
			     setsockopt(fd, IPPROTO_IP, IP_MULTICAST_TTL, &hops, sizeof(hops)) ||
			     setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF,
					&(struct ip_mreqn){ .imr_ifindex = index },
					sizeof(struct ip_mreqn));
	return has_failed ? error_system(err, errno, "cannot send multicast on the interface '%s'",
					 channel->mcast_if)
			  : 0;
}

/* Returns a descriptor, or a negated errno. */
static int open_channel(const struct ganglia_sink *self, const struct queue_batch *batch,
			const struct ganglia_channel *channel, struct error *err)
{
	AUTO(freeaddrinfo) struct addrinfo *address = NULL;
	int rc = find_address(self, batch, ganglia_channel_host(channel), channel->port, &address,
			      err);

	if (rc < 0)
		return rc;

	AUTO_CLOSE int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return error_system(err, errno, "cannot make a socket");
	rc = bind_source(self, batch, channel, fd, err);
	if (rc == 0 && channel->mcast_join[0])
		rc = choose_multicast(channel, fd, address->ai_family, err);
	if (rc == 0 && connect(fd, address->ai_addr, address->ai_addrlen) < 0)
		rc = error_system(err, errno, "cannot reach %s", ganglia_channel_host(channel));
	return rc < 0 ? rc : MOVE_FD(fd);
}

/* A line that a relay has received is about another node. */
static void find_spoofed_host(const struct ganglia_sink *self, const struct message *message,
			      char *out, size_t size)
{
	const struct context *context = self->sink.context;
	const struct ganglia_config *config = &self->config;
	const char *host = pairs_get(&message->tags, context->hostname_tag);
	const char *source = pairs_get(&message->tags, "source");

	out[0] = '\0';
	if (host && source && strstr(source, "Receiver(") &&
	    !str_equal(host, context->scope.hostname))
		str_format(out, size, "%.90s:%.90s", host, host);
	else if (config->override_hostname[0])
		str_format(out, size, "%.90s:%.90s",
			   config->override_ip[0] ? config->override_ip : config->override_hostname,
			   config->override_hostname);
}

/* Ganglia has one value for each name and node. That of a CPU must not replace the node's own. */
static bool would_replace_node(struct ganglia_sink *self, const struct message *message,
			       const char *name)
{
	bool is_part = ganglia_is_of_part(message);
	struct node_name *known;

	if (self->style.adds_type_to_name)
		return false;
	HASH_FIND_STR(self->node_names, name, known);
	if (!is_part && !known && HASH_COUNT(self->node_names) < NODE_NAME_LIMIT) {
		known = calloc(1, sizeof(*known));
		if (known) {
			STR_COPY(known->text, name);
			HASH_ADD_STR(self->node_names, text, known);
			if (!HASH_WAS_ADDED(known))
				free(known);
		}
		return false;
	}
	if (is_part && !known)
		notices_report_once(&self->notices,
				    "without add_type_to_name, Ganglia keeps the value of only the "
				    "last CPU, socket or device\t(as of %s)",
				    name);
	return is_part && known;
}

/* Returns whether some channel has taken the metric. */
static bool send_packets(const struct sockets *sockets, const struct ganglia_packets *packets,
			 struct error *err)
{
	const struct buf *description = &packets->description, *value = &packets->value;
	bool is_sent = false;

	if (description->failed || value->failed) {
		error_format(err, "out of memory");
		return false;
	}
	FOR_EACH(fd, sockets->fds, sockets->count)
		if (send(*fd, description->data, description->length, 0) >= 0 &&
		    send(*fd, value->data, value->length, 0) >= 0)
			is_sent = true;
		else
			(void)error_system(err, errno, "gmond does not take them");
	return is_sent;
}

static void send_metrics(struct ganglia_sink *self, const struct sockets *sockets,
			 struct metric_decoder *decoder, struct queue_batch *batch,
			 struct error *err)
{
	struct ganglia_packets packets = { "" };
	struct message message;
	char spoofed_host[200];

	for (size_t count = 1; line_decode(decoder, &message); count++) {
		find_spoofed_host(self, &message, spoofed_host, sizeof(spoofed_host));
		if (!ganglia_pack(&message, &self->style, spoofed_host, &packets) ||
		    would_replace_node(self, &message, packets.name))
			continue;
		batch->refused_count += !send_packets(sockets, &packets, err);
		if (count % BURST_METRICS == 0 && !*batch->is_cancelled)
			sleep_ns(BURST_PAUSE_NS);
	}
	buf_free(&packets.description);
	buf_free(&packets.value);
}

/* One channel that fails is logged, and the others go on. */
static int send_lines(void *sink, struct queue_batch *batch, struct error *err)
{
	struct ganglia_sink *self = sink;
	AUTO_FREE char *lines = strndup(batch->lines, batch->length);
	struct sockets sockets = { 0 };

	if (!lines)
		return error_set(err, EAGAIN, "out of memory");
	err->text[0] = '\0';
	FOR_EACH(channel, self->config.channels, self->config.count) {
		int fd = open_channel(self, batch, channel, err);

		if (fd >= 0)
			sockets.fds[sockets.count++] = fd;
	}
	if (!sockets.count)
		return -EHOSTUNREACH;
	send_metrics(self, &sockets, &(struct metric_decoder){ lines, lines + strlen(lines), 1 },
		     batch, err);
	FOR_EACH(fd, sockets.fds, sockets.count)
		close_fd(fd);
	if (err->text[0] && !batch->refused_count)
		notices_report(&self->notices, "one of its channels fails: %s", err->text);
	notices_end_round(&self->notices);
	return 0;
}

static void close_sink(struct sink *sink)
{
	struct ganglia_sink *self = (void *)sink;
	struct node_name *name = self->node_names;

	HASH_CLEAR(hh, self->node_names);
	while (name) {
		struct node_name *next = name->hh.next;

		free(name);
		name = next;
	}
	notices_free(&self->notices);
	buf_free(&self->target);
}

#define AT(member) offsetof(struct ganglia_sink, member)

static const struct option_row options[] = {
	{ "gmond_config gmetric_config", option_text, AT(path) },
	{ "cluster_name", option_text, AT(style.cluster) },
	{ "add_ganglia_group", option_switch, AT(style.adds_group) },
	{ "add_type_to_name", option_switch, AT(style.adds_type_to_name) },
	{ "add_units", option_opposite, AT(style.omits_unit) },
	{ "add_tags_as_desc", option_switch, AT(style.adds_tags_as_description) },
	/* Neither the program nor the library is used. */
	{ "gmetric_path" },
	{ "libganglia_path" },
	{ 0 },
};

#define GANGLIA_SINK(type_name)                                                                    \
	{                                                                                          \
		.name = (type_name), .size = sizeof(struct ganglia_sink), .options = options,      \
		.configure = configure, .target = target, .send = send_lines, .close = close_sink, \
	}

const struct sink_type ganglia_sink = GANGLIA_SINK("ganglia");
const struct sink_type libganglia_sink = GANGLIA_SINK("libganglia");
