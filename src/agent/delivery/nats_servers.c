/* Parses NATS addresses, and keeps the list of a cluster's servers. */

#include "agent/delivery/nats_servers.h"

#include <string.h>

static const char *skip_scheme(const char *url)
{
	const char *mark = strstr(url, "://");

	return mark ? mark + strlen("://") : url;
}

/* "host", "host:port" or an IPv6 address. */
static bool parse_address(const char *text, const char *default_port, struct nats_address *out)
{
	const char *colon = strrchr(text, ':'), *host = text + (*text == '[');
	bool is_bare_ipv6 = *text != '[' && colon != strchr(text, ':');
	bool has_port = colon && !is_bare_ipv6 && !strchr(colon, ']');
	size_t length = MIN(has_port ? (size_t)(colon - host) : strlen(host), strcspn(host, "]"));
	int64_t port;

	if (length >= sizeof(out->host) ||
	    !parse_i64(has_port ? colon + 1 : default_port, 1, 65535, &port))
		return false;
	STR_FORMAT(out->host, "%.*s", (int)length, host);
	if (!length)
		STR_COPY(out->host, "localhost");
	out->port = port;
	return true;
}

static int add_server(struct nats_servers *servers, const char *url, const char *port,
		      struct error *err)
{
	const char *rest = skip_scheme(url), *at = strrchr(rest, '@');
	struct nats_address address;

	/* A comma or a blank in a password splits it, and no piece must be shown as a server. */
	if (!parse_address(at ? at + 1 : rest, port, &address) ||
	    (at && rest == url && servers->configured_count))
		return error_set(
			err, EINVAL,
			"an address is not like host:4222 or nats://user:password@host:4222; give "
			"a password with a comma or a blank under the key password");
	servers->has_tls_scheme |= strncasecmp(url, "tls://", strlen("tls://")) == 0;

	struct nats_server *server = ARRAY_PUSH(servers->configured, servers->configured_count);
	if (!server)
		return error_no_memory(err);
	server->address = address;
	if (at && at > rest && !(server->credentials = strndup(rest, at - rest)))
		return error_no_memory(err);
	return 0;
}

int nats_servers_add(struct nats_servers *servers, const char *list, const char *port,
		     struct error *err)
{
	AUTO_FREE char *copy = strdup(list);
	char *rest = copy;

	if (!copy)
		return error_no_memory(err);
	while (rest) {
		const char *url = strsep(&rest, ", ");
		int rc = *url ? add_server(servers, url, port, err) : 0;

		if (rc < 0)
			return rc;
	}
	return 0;
}

void nats_add_address(struct buf *out, const char *host, unsigned port)
{
	buf_printf(out, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

void nats_servers_describe(const struct nats_servers *servers, struct buf *out)
{
	FOR_EACH(server, servers->configured, servers->configured_count) {
		if (server != servers->configured)
			buf_puts(out, ",");
		nats_add_address(out, server->address.host, server->address.port);
	}
}

static bool is_configured(const struct nats_servers *servers, const struct nats_address *address)
{
	FOR_EACH(server, servers->configured, servers->configured_count)
		if (server->address.port == address->port &&
		    str_equal(server->address.host, address->host))
			return true;
	return false;
}

void nats_servers_learn(struct nats_servers *servers, char *const *urls, size_t count,
			size_t origin)
{
	pthread_mutex_lock(&servers->lock);
	servers->announced_count = 0;
	servers->origin = origin;
	FOR_EACH(url, urls, count) {
		struct nats_address address;

		if (servers->announced_count < NATS_ANNOUNCED_LIMIT &&
		    parse_address(skip_scheme(*url), "4222", &address) &&
		    !is_configured(servers, &address))
			servers->announced[servers->announced_count++] = address;
	}
	pthread_mutex_unlock(&servers->lock);
}

void nats_servers_inherit(struct nats_servers *servers, struct nats_servers *running)
{
	pthread_mutex_lock(&running->lock);
	if (running->origin < servers->configured_count) {
		memcpy(servers->announced, running->announced, sizeof(servers->announced));
		servers->announced_count = running->announced_count;
		servers->origin = running->origin;
	}
	pthread_mutex_unlock(&running->lock);
}

void nats_servers_free(struct nats_servers *servers)
{
	FOR_EACH(server, servers->configured, servers->configured_count)
		free(server->credentials);
	free(servers->configured);
}
