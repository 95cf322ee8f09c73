/*
 * Connects to NATS: it tries each server and address in turn, with credentials, TLS and deadlines.
 */

#include "agent/delivery/nats_link.h"

#include <ctype.h>
#include <string.h>

#include "agent/delivery/lookup.h"
#include "base/duration.h"

#define PING_MS 5000
#define TIMEOUT_NS (NATS_TIMEOUT_MS * NS_PER_MS)
#define ADDRESS_LIFE_NS (5 * NS_PER_S)
#define AT(member) offsetof(struct nats_link, member)

struct nats_functions nats;

const struct option_row nats_link_options[] = {
	{ "host address", option_texts, AT(hosts) },
	{ "port", option_port, AT(port) },
	{ "subject database", option_name, AT(subject), true },
	{ "user", option_text, AT(user) },
	{ "password", option_text, AT(password) },
	{ "nkey_file", option_file, AT(credentials) },
	{ "jetstream", option_switch, AT(uses_jetstream) },
	{ 0 },
};

/* One attempt to connect. */
struct attempt {
	struct nats_address address;
	const char *ip;
	size_t origin; /* the configured server whose credentials are used */
	bool keeps_escapes;
	const atomic_bool *is_cancelled;
};

static int read_servers(struct nats_link *link, struct error *err)
{
	const char *port = link->port ?: "4222";

	for (size_t i = 0; i < texts_count(link->hosts); i++) {
		int rc =
			nats_servers_add(&link->servers, texts_at(link->hosts, i)->text, port, err);

		if (rc < 0)
			return rc;
	}
	if (link->servers.configured_count)
		return 0;
	return nats_servers_add(&link->servers, "localhost", port, err);
}

int nats_link_configure(struct nats_link *link, const struct config_node *node, struct error *err)
{
	int rc = library_load(LIBRARY_OF(nats,
					 "libnats.so." TEXT_OF(NATS_VERSION_MAJOR) "." TEXT_OF(
						 NATS_VERSION_MINOR),
					 NATS_FUNCTIONS),
			      err);

	if (rc < 0)
		return node_wrap(node, err, rc);
	if (strpbrk(link->subject, " \t\r\n"))
		return node_fail(node, err, "a subject cannot hold a blank");
	rc = read_servers(link, err);
	if (rc < 0)
		return node_wrap(node, err, rc);
	/* The library does not act on the scheme. */
	link->needs_tls = link->servers.has_tls_scheme || link->trust->ca_file;

	AUTO_BUF struct buf servers = { 0 };
	nats_servers_describe(&link->servers, &servers);
	STR_FORMAT(link->target, "%s, subject %s%s", buf_str(&servers), link->subject,
		   link->uses_jetstream ? " in JetStream" : "");
	return servers.failed ? error_no_memory(err) : 0;
}

/* Without an error handler, the library prints. nats_link_flush reads the last error instead. */
static void ignore(UNUSED natsConnection *connection, UNUSED natsSubscription *subscription,
		   UNUSED natsStatus status, UNUSED void *context)
{
}

/* Turns %2F into a slash, in place. */
static void unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++)
		if (*from == '%' && isxdigit((unsigned char)from[1]) &&
		    isxdigit((unsigned char)from[2])) {
			*to++ = (char)strtol((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		} else {
			*to++ = *from;
		}
	*to = '\0';
}

/* "user:password", or a token. */
static natsStatus set_address_credentials(const char *credentials, bool keeps_escapes,
					  natsOptions *options)
{
	AUTO_FREE char *copy = strdup(credentials);
	char *password = copy, *user = strsep(&password, ":");

	if (!copy)
		return NATS_NO_MEMORY;
	if (!keeps_escapes)
		unescape(user);
	if (!password || !*password)
		return nats.natsOptions_SetToken(options, user);
	if (!keeps_escapes)
		unescape(password);
	return nats.natsOptions_SetUserInfo(options, user, password);
}

/* Credentials in an address take precedence over the keys user and password. */
static natsStatus set_credentials(const struct nats_link *link, const struct attempt *attempt,
				  natsOptions *options)
{
	const char *in_address = link->servers.configured[attempt->origin].credentials;
	bool has_user = link->user && *link->user;

	if (link->credentials && !has_user) {
		AUTO_FREE char *path = node_path(link->credentials);

		if (!path)
			return NATS_NO_MEMORY;

		natsStatus status =
			nats.natsOptions_SetUserCredentialsFromFiles(options, path, NULL);
		if (status != NATS_OK)
			return status;
	}
	if (in_address)
		return set_address_credentials(in_address, attempt->keeps_escapes, options);
	if (has_user)
		return nats.natsOptions_SetUserInfo(options, link->user, link->password ?: "");
	return NATS_OK;
}

/* A cluster announces IP addresses, while its certificates hold the configured name. */
static const char *certified_name(const struct nats_link *link, const struct attempt *attempt)
{
	const char *configured = link->servers.configured[attempt->origin].address.host;

	if (host_is_address(attempt->address.host) && !host_is_address(configured))
		return configured;
	return attempt->address.host;
}

/* Any of these options loads the system's authorities, so a plain connection sets none. */
static natsStatus set_tls(const struct nats_link *link, const struct attempt *attempt,
			  natsOptions *options)
{
	AUTO_FREE char *ca_file = trust_file(link->trust);
	natsStatus status = NATS_OK;

	if (link->needs_tls)
		status = nats.natsOptions_SetSecure(options, true);
	if (status == NATS_OK && link->needs_tls && ca_file)
		status = nats.natsOptions_LoadCATrustedCertificates(options, ca_file);
	if (status == NATS_OK && link->trust->skips_check)
		status = nats.natsOptions_SkipServerVerification(options, true);
	if (status == NATS_OK && (link->needs_tls || link->server_needs_tls))
		status = nats.natsOptions_SetExpectedHostname(options,
							      certified_name(link, attempt));
	return status;
}

/* The library gets an IP address, as its own look-up of a name has no deadline. */
static natsStatus set_options(const struct nats_link *link, const struct attempt *attempt,
			      natsOptions *options)
{
	AUTO_BUF struct buf url = { 0 };

	buf_puts(&url, "nats://");
	nats_add_address(&url, attempt->ip, attempt->address.port);
	if (url.failed || nats.natsOptions_SetURL(options, url.data) != NATS_OK ||
	    nats.natsOptions_SetName(options, "quietcore") != NATS_OK)
		return NATS_NO_MEMORY;
	/* These allocate nothing, and cannot fail. */
	nats.natsOptions_SetAllowReconnect(options, false);
	nats.natsOptions_SetTimeout(options, NATS_TIMEOUT_MS);
	nats.natsOptions_SetWriteDeadline(options, NATS_TIMEOUT_MS);
	nats.natsOptions_SetPingInterval(options, PING_MS);
	nats.natsOptions_SetSendAsap(options, true);
	nats.natsOptions_SetErrorHandler(options, ignore, NULL);

	natsStatus status = set_credentials(link, attempt, options);
	if (status != NATS_OK)
		return status;
	return set_tls(link, attempt, options);
}

/* Before release 3.11, the library's timeout does not cover its TLS handshake. */
static natsStatus connect_in_time(struct nats_link *link, const struct attempt *attempt)
{
	struct watchdog watchdog = { .is_cancelled = attempt->is_cancelled };
	natsOptions *options = NULL;
	natsStatus status = nats.natsOptions_Create(&options);
	struct error why;

	if (status == NATS_OK)
		status = set_options(link, attempt, options);
	watchdog.deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
	if (status == NATS_OK && watchdog_start(&watchdog, &why) < 0)
		status = NATS_SYS_ERROR;
	if (status == NATS_OK) {
		status = nats.natsConnection_Connect(&link->connection, options);
		if (watchdog_stop(&watchdog) && status != NATS_OK)
			status = NATS_TIMEOUT;
	}
	nats.natsOptions_Destroy(options);
	return status;
}

static natsStatus try_ip(struct nats_link *link, struct attempt attempt)
{
	const char *credentials = link->servers.configured[attempt.origin].credentials;
	natsStatus status = connect_in_time(link, &attempt);

	if (status == NATS_SSL_ERROR && !link->needs_tls && !link->server_needs_tls) {
		link->server_needs_tls = true;
		status = connect_in_time(link, &attempt);
	}
	/* A percent sign in an address may be the password's own. */
	if (status == NATS_CONNECTION_AUTH_FAILED && credentials && strchr(credentials, '%')) {
		attempt.keeps_escapes = true;
		status = connect_in_time(link, &attempt);
	}
	return status;
}

/* The library keeps its list up to date, and leaves out the server that it was given. */
static void learn_servers(struct nats_link *link)
{
	AUTO_BUF struct buf own = { 0 };
	char *all[NATS_ANNOUNCED_LIMIT], **urls = NULL;
	size_t kept = 0;
	int count = 0;

	nats.natsConnection_GetDiscoveredServers(link->connection, &urls, &count);
	nats_add_address(&own, link->address.host, link->address.port);
	if (count && !own.failed) {
		all[kept++] = own.data;
		FOR_EACH(url, urls, MIN(count, NATS_ANNOUNCED_LIMIT - 1))
			all[kept++] = *url;
		nats_servers_learn(&link->servers, all, kept, link->origin);
	}
	FOR_EACH(url, urls, count)
		free(*url);
	free(urls);
}

/* A user's own payload limit is announced only after the greeting, so this waits for that. */
static natsStatus complete_connection(struct nats_link *link, const atomic_bool *is_cancelled)
{
	struct watchdog watchdog;
	struct error why;

	if (nats_link_watch(link, is_cancelled, &watchdog, &why) < 0)
		return NATS_SYS_ERROR;

	natsStatus status = nats_link_flush(link, NATS_TIMEOUT_MS);
	watchdog_stop(&watchdog);
	learn_servers(link);
	if (status != NATS_OK || !link->uses_jetstream)
		return status;
	return nats.natsConnection_JetStream(&link->jetstream, link->connection,
					     &(jsOptions){ .Wait = NATS_TIMEOUT_MS });
}

/* A failure is described in `err`, unless it is only that nothing listens at the address. */
static bool try_server(struct nats_link *link, struct attempt attempt, struct error *err)
{
	const struct lookup_request request = { attempt.address.host, ADDRESS_LIFE_NS,
						clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS,
						attempt.is_cancelled };
	struct lookup_addresses ips;

	if (lookup_host(link->names, &request, &ips, err) < 0) {
		error_prefix(err, "%s", link->target);
		return false;
	}
	link->address = attempt.address;
	link->origin = attempt.origin;

	/* The clients of a name with several addresses spread over them. */
	size_t first = random_u64() % ips.count;
	for (size_t i = 0; i < ips.count; i++) {
		if (*attempt.is_cancelled)
			break;
		attempt.ip = ips.texts[(first + i) % ips.count];

		natsStatus status = try_ip(link, attempt);
		if (status == NATS_OK)
			status = complete_connection(link, attempt.is_cancelled);
		if (status == NATS_OK)
			return true;
		nats_link_disconnect(link);
		if (status != NATS_NO_SERVER)
			nats_link_explain(link, status, err);
	}
	return false;
}

/* The configured servers come first. Each list begins at random, to spread the clients. */
int nats_link_connect(struct nats_link *link, const atomic_bool *is_cancelled, struct error *err)
{
	const struct nats_servers *servers = &link->servers;
	struct attempt attempt = { .is_cancelled = is_cancelled };

	if (link->connection && !nats.natsConnection_IsClosed(link->connection))
		return 0;
	nats_link_disconnect(link);
	nats_link_explain(link, NATS_NO_SERVER, err);

	size_t first = (uint32_t)random_u64();
	for (size_t i = 0; i < servers->configured_count; i++) {
		attempt.origin = (first + i) % servers->configured_count;
		attempt.address = servers->configured[attempt.origin].address;
		if (try_server(link, attempt, err))
			return 0;
	}
	for (size_t i = 0; i < servers->announced_count; i++) {
		attempt.origin = servers->origin;
		attempt.address = servers->announced[(first + i) % servers->announced_count];
		if (try_server(link, attempt, err))
			return 0;
	}
	return -EAGAIN;
}

static void close_connection(void *connection)
{
	nats.natsConnection_Close(connection);
}

int nats_link_watch(struct nats_link *link, const atomic_bool *is_cancelled,
		    struct watchdog *watchdog, struct error *err)
{
	*watchdog =
		(struct watchdog){ UINT64_MAX, is_cancelled, close_connection, link->connection };
	return watchdog_start(watchdog, err) < 0 ? -EAGAIN : 0;
}

/* The library's longer text may quote a URL with its password. */
int nats_link_explain(const struct nats_link *link, natsStatus status, struct error *err)
{
	static const struct {
		natsStatus status;
		const char *words;
	} own_words[] = {
		{ NATS_NO_RESPONDERS, "no stream takes this subject, or JetStream has no leader" },
		{ NATS_SECURE_CONNECTION_WANTED,
		  "the server offers no TLS, or does not require it; this libnats uses TLS only "
		  "where it is required, so remove allow_non_tls from the server" },
		{ NATS_SSL_ERROR, "TLS failed; see ca_file and tls_verify" },
		{ NATS_TIMEOUT, "Timeout: the server gives no answer within 2.5 s" },
	};
	const char *words = nats.natsStatus_GetText(status);

	FOR_EACH(row, own_words, ARRAY_SIZE(own_words))
		if (row->status == status)
			words = row->words;
	return error_set(err, EAGAIN, "%s: %s", link->target, words);
}

natsStatus nats_link_flush(const struct nats_link *link, int64_t timeout_ms)
{
	natsStatus status = nats.natsConnection_FlushTimeout(link->connection, timeout_ms);
	const char *text;

	if (status == NATS_OK &&
	    nats.natsConnection_GetLastError(link->connection, &text) == NATS_NOT_PERMITTED)
		return NATS_NOT_PERMITTED;
	return status;
}

void nats_link_disconnect(struct nats_link *link)
{
	if (link->jetstream)
		nats.jsCtx_Destroy(MOVE(link->jetstream));
	if (!link->connection)
		return;
	learn_servers(link);
	nats.natsConnection_Destroy(MOVE(link->connection));
}

void nats_link_free(struct nats_link *link)
{
	nats_link_disconnect(link);
	nats_servers_free(&link->servers);
}
