/* Reads a server's options, and opens its socket and TLS files. */

#include "agent/delivery/listener.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <string.h>

#include "agent/delivery/lookup.h"
#include "base/duration.h"

#define LOOKUP_NS (6 * NS_PER_S)
#define AT(member) offsetof(struct listener, member)

const struct option_row listener_options[] = {
	{ "address host", option_text, AT(address) },
	{ "port", option_port, AT(port) },
	{ "path", option_text, AT(path) },
	{ "username", option_text, AT(username) },
	{ "password", option_text, AT(password) },
	{ "cert_file", option_file, AT(cert_file) },
	{ "key_file", option_file, AT(key_file) },
	{ "idle_timeout", option_duration, AT(idle_ns) },
	{ "request_timeout", option_duration, AT(request_ns) },
	{ "max_connections", option_count, AT(max_connections) },
	{ "keep_alives_enabled", option_opposite, AT(closes_connections) },
	{ 0 },
};

int listener_configure(struct listener *listener, const struct config_node *node, struct error *err)
{
	const char **const texts[] = { &listener->address, &listener->path, &listener->username,
				       &listener->password };

	listener->fd = -1;
	FOR_EACH(text, texts, ARRAY_SIZE(texts))
		**text = **text ?: "";
	listener->path += *listener->path == '/';
	listener->idle_ns = listener->idle_ns ?: 120 * NS_PER_S;
	listener->request_ns = listener->request_ns ?: 30 * NS_PER_S;
	listener->max_connections = MIN(listener->max_connections ?: 512, 100000);
	if (!listener->port)
		return node_fail(node, err, "the key port is missing");
	if (!*listener->username != !*listener->password)
		return node_fail(node, err, "username and password must be given together");
	if (!listener->cert_file != !listener->key_file)
		return node_fail(node, err, "cert_file and key_file must be given together");
	STR_FORMAT(listener->target, "http%s://%s:%s/%s", listener->cert_file ? "s" : "",
		   *listener->address ? listener->address : "*", listener->port, listener->path);
	return 0;
}

bool listener_is_local(const struct listener *listener)
{
	struct in_addr address;

	if (inet_pton(AF_INET, listener->address, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return str_has_word("localhost ::1 [::1]", listener->address) && *listener->address;
}

bool listener_serves(const struct listener *listener, const char *path)
{
	const char *rest = *path == '/' ? str_after(path + 1, listener->path) : NULL;

	return rest && (!*rest || rest[-1] == '/');
}

bool listener_shares_socket(const struct listener *listener, const struct listener *other)
{
	return str_equal(listener->address, other->address) &&
	       str_equal(listener->port, other->port);
}

static int listen_at(const struct addrinfo *address)
{
	AUTO_CLOSE int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static int listen_on(const char *ip, const char *port)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;

	if (getaddrinfo(ip, port, &hints, &found) != 0)
		return -EADDRNOTAVAIL;

	int fd = listen_at(found);
	freeaddrinfo(found);
	return fd;
}

/* Without an address, one IPv6 socket serves both protocols; a name prefers IPv4, as Go does. */
static int bind_socket(struct listener *listener, struct error *err)
{
	const char *name = listener->address + (*listener->address == '[');
	struct lookup_addresses ips = { 2, { "::", "0.0.0.0" } };
	bool prefers_ipv6 = !*name;
	char host[256];

	STR_FORMAT(host, "%.*s", (int)strcspn(name, "]"), name);

	const struct lookup_request request = { host, 0, clock_ns(CLOCK_MONOTONIC) + LOOKUP_NS };
	if (*host && lookup_host(listener->names, &request, &ips, err) < 0)
		return error_wrap(err, -EINVAL, "cannot listen on %.200s", host);
	for (int round = 0; round < 2; round++)
		for (size_t i = 0; i < ips.count; i++) {
			bool is_preferred = (strchr(ips.texts[i], ':') != NULL) == prefers_ipv6;

			if (listener->fd < 0 && listener->fd != -EADDRINUSE &&
			    is_preferred == (round == 0))
				listener->fd = listen_on(ips.texts[i], listener->port);
		}
	if (listener->fd < 0)
		return error_system(err, -listener->fd, "cannot listen on %s", listener->target);
	return 0;
}

/* At a reload the agent may no longer be root, so it falls back on the copy in `before`. */
static int read_pem(const struct config_node *name, const struct buf *before, struct buf *out,
		    struct error *err)
{
	AUTO_FREE char *path = node_path(name);
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	int rc = fd < 0 ? -errno : buf_read_fd(out, fd, 1 << 20);

	if (rc == -EACCES && before && before->length) {
		buf_puts(out, before->data);
		return 0;
	}
	return rc < 0 ? error_system(err, -rc, "cannot read %.200s", name->text) : 0;
}

int listener_open(struct listener *listener, const struct listener *predecessor, struct error *err)
{
	if (listener->cert_file) {
		int rc = read_pem(listener->cert_file, predecessor ? &predecessor->cert : NULL,
				  &listener->cert, err);

		if (rc < 0)
			return rc;
		rc = read_pem(listener->key_file, predecessor ? &predecessor->key : NULL,
			      &listener->key, err);
		if (rc < 0)
			return rc;
	}
	if (!predecessor)
		return bind_socket(listener, err);
	listener->fd = fcntl(predecessor->fd, F_DUPFD_CLOEXEC, 0);
	if (listener->fd < 0)
		return error_system(err, errno, "cannot listen on %s", listener->target);
	return 0;
}

void listener_close(struct listener *listener)
{
	close_fd(&listener->fd);
	buf_free(&listener->cert);
	buf_free(&listener->key);
}

/* The time that this takes depends only on the length of what the client sent. */
static bool equals_secret(const char *given, const char *secret)
{
	size_t length = strlen(given), secret_length = strlen(secret);
	volatile unsigned difference = length != secret_length;

	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(given[i] ^ secret[i % secret_length]);
	return !difference;
}

bool listener_accepts(const struct listener *listener, const char *name, const char *password)
{
	return equals_secret(name, listener->username) +
		       equals_secret(password, listener->password) ==
	       2;
}
