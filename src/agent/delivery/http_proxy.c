/* Chooses a proxy from the sink's key, or else from the environment as libcurl would. */

#include "agent/delivery/http_proxy.h"

#include <arpa/inet.h>
#include <string.h>

#include "agent/delivery/lookup.h"
#include "base/duration.h"

#define LOOKUP_NS NS_PER_S

int option_proxy(const struct config_node *node, void *place, struct error *err)
{
	const char **key = place;
	bool is_on = false;
	int rc = node->kind == NODE_BOOL ? option_switch(node, &is_on, err)
					 : option_text(node, key, err);

	if (rc < 0)
		return rc;
	if (is_on || (*key && !strcasecmp(*key, "true")))
		return node_fail(node, err, "must be a URL like http://host:3128, or false");
	if (!*key || !strcasecmp(*key, "false") || !strcasecmp(*key, "none"))
		*key = "";
	return 0;
}

/* `source` is the key's or the variable's name. */
static int use(struct http_proxy *proxy, const char *text, const char *source, struct error *err)
{
	struct http_url *parts = &proxy->parts;

	buf_printf(&proxy->url, "%s%s", strstr(text, "://") ? "" : "http://", text);
	if (proxy->url.failed)
		return error_no_memory(err);
	/* With a slash in the password, the user's name would pass for the host. */
	if (!http_url_parse(proxy->url.data, parts) || strchr(parts->shown, '@') ||
	    !str_has_word("http https socks4 socks4a socks5 socks5h", parts->scheme))
		return error_set(err, EINVAL,
				 "%s is not a URL like http://host:3128; write a / in a password "
				 "as %%2F",
				 source);
	if (!parts->has_port && !str_equal(parts->scheme, "https"))
		parts->port = 1080; /* libcurl's default */
	STR_FORMAT(proxy->label,
		   strchr(parts->host, ':') ? " through the proxy %s://[%s]:%u (from %s)"
					    : " through the proxy %s://%s:%u (from %s)",
		   parts->scheme, parts->host, parts->port, source);
	return 0;
}

int http_proxy_prepare(struct http_proxy *proxy, struct error *err)
{
	if (!proxy->key || !*proxy->key)
		return 0;
	return use(proxy, proxy->key, "the key proxy", err);
}

/* `network` is an address, perhaps with the length of a prefix, as in 10.0.0.0/8. */
static bool is_in_network(const char *host, char *network)
{
	int family = strchr(host, ':') ? AF_INET6 : AF_INET;
	int64_t bits = family == AF_INET6 ? 128 : 32;
	unsigned char ours[16], theirs[16];
	const char *address = strsep(&network, "/");

	if (inet_pton(family, host, ours) != 1 || inet_pton(family, address, theirs) != 1 ||
	    (network && !parse_i64(network, 0, bits, &bits)))
		return false;
	for (int64_t bit = 0; bit < bits; bit++)
		if ((ours[bit / 8] ^ theirs[bit / 8]) & (0x80 >> (bit % 8)))
			return false;
	return true;
}

static size_t length_without_dot(const char *name)
{
	size_t length = strlen(name);

	return length && name[length - 1] == '.' ? length - 1 : length;
}

static bool is_in_domain(const char *host, const char *domain)
{
	domain += *domain == '.';

	size_t host_length = length_without_dot(host), length = length_without_dot(domain);
	if (!length || length > host_length)
		return false;

	const char *tail = host + host_length - length;
	return !strncasecmp(tail, domain, length) && (tail == host || tail[-1] == '.');
}

/* The first of these two variables that is set, or NULL. The second may be NULL. */
static const char *first_set(const char *one, const char *other)
{
	if (*(getenv(one) ?: ""))
		return one;
	return other && *(getenv(other) ?: "") ? other : NULL;
}

static bool is_exempt(const char *host)
{
	const char *list = getenv(first_set("no_proxy", "NO_PROXY") ?: "no_proxy") ?: "";
	bool is_address = host_is_address(host);
	char entry[256];

	while (*list) {
		size_t length = strcspn(list, ", \t");

		STR_FORMAT(entry, "%.*s", (int)length, list);
		if (str_equal(entry, "*") ||
		    (is_address ? is_in_network(host, entry) : is_in_domain(host, entry)))
			return true;
		list += length + strspn(list + length, ", \t");
	}
	return false;
}

/* A machine's own name often resolves to 127.0.1.1. Other names may be known to the proxy alone. */
static bool is_local(struct http_proxy *proxy, const char *host, const atomic_bool *is_cancelled)
{
	const struct lookup_request request = { host, 60 * NS_PER_S,
						clock_ns(CLOCK_MONOTONIC) + LOOKUP_NS,
						is_cancelled };
	struct lookup_addresses addresses;
	struct error why;

	if (host_is_loopback(host))
		return true;
	if (!str_equal(proxy->known_host, host) ||
	    clock_ns(CLOCK_MONOTONIC) >= proxy->known_until_ns) {
		bool is_found = lookup_host(proxy->names, &request, &addresses, &why) == 0;

		STR_COPY(proxy->known_host, host);
		proxy->is_known_host_local = is_found && host_is_loopback(addresses.texts[0]);
		/* The name service may only have been slow, as at boot. */
		proxy->known_until_ns =
			is_found ? UINT64_MAX : clock_ns(CLOCK_MONOTONIC) + 60 * NS_PER_S;
	}
	return proxy->is_known_host_local;
}

/* The variables are libcurl's, which does not read HTTP_PROXY. */
int http_proxy_choose(struct http_proxy *proxy, const struct http_url *target,
		      const atomic_bool *is_cancelled, struct error *err)
{
	if (proxy->key)
		return 0;

	const char *variable = str_equal(target->scheme, "https")
				       ? first_set("https_proxy", "HTTPS_PROXY")
				       : first_set("http_proxy", NULL);
	if (!variable)
		variable = first_set("all_proxy", "ALL_PROXY");
	buf_clear(&proxy->url);
	proxy->label[0] = '\0';
	if (!variable || is_exempt(target->host) || is_local(proxy, target->host, is_cancelled))
		return 0;
	return use(proxy, getenv(variable) ?: "", variable, err) < 0 ? -EAGAIN : 0;
}

void http_proxy_free(struct http_proxy *proxy)
{
	buf_free(&proxy->url);
}
