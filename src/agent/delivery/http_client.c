/* An HTTP client on libcurl that can be cancelled, follows redirects safely and hides secrets. */

#include "agent/delivery/http_client.h"

#include <ctype.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/delivery/gzip.h"
#include "agent/delivery/http_answer.h"
#include "agent/delivery/lookup.h"
#include "base/duration.h"

#define POLL_MS 100
#define REDIRECT_LIMIT 5
#define ADDRESS_LIFE_NS (60 * NS_PER_S)
#define CLOSE_NOTIFY_BYTES 256 /* what TLS and HTTP/2 send at a proper end is less */
#define SHOWN_ANSWER_BYTES 200
#define PAGE_LIMIT (64U << 20)
#define SET(option, value) curl.curl_easy_setopt(client->easy, CURLOPT_##option, value)
#define GET(fact, place) curl.curl_easy_getinfo(client->easy, CURLINFO_##fact, place)

/* One request of a post: to the configured URL, or to where a redirect has led. */
struct hop {
	char *moved_url; /* NULL for the first */
	struct http_url url;
	bool is_anonymous;
	long status;
};

void http_add_escaped(struct buf *out, const char *text)
{
	for (; *text; text++)
		buf_printf(out,
			   isalnum((unsigned char)*text) || strchr("-._~", *text) ? "%c" : "%%%02X",
			   (unsigned char)*text);
}

int http_client_prepare(struct http_client *client, struct error *err)
{
	int rc = curl_load(err);

	if (rc < 0)
		return rc;
	if (client->authorization && strpbrk(client->authorization, "\r\n"))
		return error_set(err, EINVAL, "its token holds a line break");
	if (!http_url_parse(client->url, &client->target) || !http_url_is_http(&client->target))
		return error_set(err, EINVAL,
				 "its address is not a URL like http://host:8082/api/write");
	if (strchr(client->target.shown, '@'))
		return error_set(err, EINVAL,
				 "its URL has an @ in the path; write that as %%40, and a / in a "
				 "password as %%2F");
	client->proxy.names = client->names;
	return http_proxy_prepare(&client->proxy, err);
}

static size_t keep_answer(char *bytes, size_t size, size_t count, void *context)
{
	struct http_client *client = context;
	size_t used = strlen(client->answer);

	str_format(client->answer + used, sizeof(client->answer) - used, "%.*s",
		   (int)MIN(size * count, sizeof(client->answer)), bytes);
	if (!client->page)
		return size * count;
	buf_add(client->page, bytes, size * count);
	return client->page->failed || client->page->length > PAGE_LIMIT ? 0 : size * count;
}

/* libcurl reports the new address only after a whole exchange, and a server may hang up early. */
static size_t keep_location(char *bytes, size_t size, size_t count, void *context)
{
	struct http_client *client = context;
	size_t length = size * count, skipped = strlen("Location:");

	if (length < skipped || length >= sizeof(client->location) ||
	    strncasecmp(bytes, "Location:", skipped) != 0)
		return length;
	while (skipped < length && isblank((unsigned char)bytes[skipped]))
		skipped++;

	size_t end = length;
	while (end > skipped && isspace((unsigned char)bytes[end - 1]))
		end--;
	STR_FORMAT(client->location, "%.*s", (int)(end - skipped), bytes + skipped);
	return length;
}

/* The kernel would go on sending an abandoned body, and so delay the next attempt. */
static int close_socket(UNUSED void *context, curl_socket_t fd)
{
	int unsent = 0;

	if (ioctl(fd, SIOCOUTQ, &unsent) == 0 && unsent > CLOSE_NOTIFY_BYTES)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
	return close(fd);
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
	AUTO_BUF struct buf line = { 0 };

	buf_printf(&line, "%s:%s%s", name, *value ? " " : "", value);

	struct curl_slist *longer =
		line.failed ? NULL : curl.curl_slist_append(*headers, line.data);
	*headers = longer ?: *headers;
	return longer;
}

static bool add_common_headers(const struct http_client *client, struct curl_slist **headers)
{
	return add_header(headers, "Content-Type", "text/plain; charset=utf-8") &&
	       add_header(headers, "Expect", "") &&
	       (!client->uses_gzip || add_header(headers, "Content-Encoding", "gzip"));
}

static bool uses_basic(const struct http_client *client)
{
	return client->username && *client->username;
}

static bool set_up(struct http_client *client)
{
	client->multi = curl.curl_multi_init();
	client->easy = curl.curl_easy_init();
	if (!client->multi || !client->easy || !add_common_headers(client, &client->headers) ||
	    !add_common_headers(client, &client->anonymous_headers))
		return false;
	if (!uses_basic(client) && client->authorization &&
	    !add_header(&client->headers, "Authorization", client->authorization))
		return false;

	AUTO_FREE char *ca_file = trust_file(client->trust);
	if ((client->trust->ca_file || ca_file) &&
	    (!ca_file || SET(CAINFO, ca_file) || SET(CAPATH, NULL) == CURLE_OUT_OF_MEMORY))
		return false;
	SET(SSL_VERIFYPEER, (long)!client->trust->skips_check);
	SET(SSL_VERIFYHOST, client->trust->skips_check ? 0L : 2L);
	SET(NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Where libcurl still looks a name up, as for SOCKS, it must not exceed the timeout. */
	SET(QUICK_EXIT, 1L);
#endif
	SET(TIMEOUT_MS, (long)MAX(client->timeout_ns / NS_PER_MS, 1));
	SET(MAXAGE_CONN, (long)(client->idle_ns / NS_PER_S));
	SET(UPLOAD_BUFFERSIZE, 256L << 10);
	SET(WRITEFUNCTION, keep_answer);
	SET(WRITEDATA, client);
	SET(HEADERFUNCTION, keep_location);
	SET(HEADERDATA, client);
	SET(CLOSESOCKETFUNCTION, close_socket);
	return !SET(USERAGENT, "quietcore/" QUIETCORE_VERSION) && !SET(NOPROXY, "");
}

static void tear_down(struct http_client *client)
{
	if (client->easy)
		curl.curl_easy_cleanup(MOVE(client->easy));
	if (client->multi)
		curl.curl_multi_cleanup(MOVE(client->multi));
	if (client->headers)
		curl.curl_slist_free_all(MOVE(client->headers));
	if (client->anonymous_headers)
		curl.curl_slist_free_all(MOVE(client->anonymous_headers));
}

/* libcurl knows localhost itself, and only it can spell a name that is not ASCII. */
static bool needs_lookup(const char *host)
{
	for (const char *at = host; *at; at++)
		if (!isascii(*at))
			return false;
	return !host_is_address(host) && !host_is_loopback(host);
}

/*
 * Makes an entry for libcurl's table of addresses. libcurl's own look-up would block until the name
 * service answers, whatever the timeout.
 */
static int find_addresses(const struct http_client *client, const struct http_url *url,
			  const struct queue_batch *batch, struct buf *entry, struct error *err)
{
	const struct lookup_request request = { url->host, ADDRESS_LIFE_NS,
						clock_ns(CLOCK_MONOTONIC) +
							MAX(client->timeout_ns, NS_PER_S),
						batch->is_cancelled };
	struct lookup_addresses addresses;

	if (!needs_lookup(url->host))
		return 0;
	if (lookup_host(client->names, &request, &addresses, err) < 0)
		return -EAGAIN;
	buf_printf(entry, "%s:%u", url->host, url->port);
	for (size_t i = 0; i < addresses.count; i++) {
		const char *address = addresses.texts[i];

		buf_printf(entry, strchr(address, ':') ? "%c[%.*s]" : "%c%.*s", i ? ',' : ':',
			   (int)strcspn(address, "%"), address);
	}
	return entry->failed ? error_set(err, EAGAIN, "out of memory") : 0;
}

static bool set_destination(struct http_client *client, const struct hop *hop)
{
	bool sends_basic = uses_basic(client) && !hop->is_anonymous;

	SET(HTTPHEADER, hop->is_anonymous ? client->anonymous_headers : client->headers);
	return !SET(USERNAME, sends_basic ? client->username : NULL) &&
	       !SET(PASSWORD, sends_basic ? client->password ?: "" : NULL) &&
	       !SET(PROXY, buf_str(&client->proxy.url)) && !SET(URL, hop->moved_url ?: client->url);
}

static CURLcode perform(struct http_client *client, const atomic_bool *is_cancelled)
{
	int running = curl.curl_multi_add_handle(client->multi, client->easy) == CURLM_OK, left;

	while (running && !*is_cancelled &&
	       curl.curl_multi_perform(client->multi, &running) == CURLM_OK && running)
		curl.curl_multi_poll(client->multi, NULL, 0, POLL_MS, NULL);

	const CURLMsg *outcome = curl.curl_multi_info_read(client->multi, &left);
	CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
	curl.curl_multi_remove_handle(client->multi, client->easy);
	return code;
}

/* Fails unless the server has given a status. */
static int read_status(struct http_client *client, CURLcode code, long *status, struct error *err)
{
	curl_off_t sent_bytes = 0;
	long tunnel_status = 0;

	GET(RESPONSE_CODE, status);
	GET(SIZE_UPLOAD_T, &sent_bytes);
	GET(HTTP_CONNECTCODE, &tunnel_status);
	/* A server that finds the body too large may hang up on the rest. */
	if (code == CURLE_OK || *status == 413)
		return 0;
	/* The status is valid, even if the answer's text is cut off. */
	if (*status >= 200 && sent_bytes)
		return 0;
	if (tunnel_status >= 300)
		return error_set(err, EAGAIN, "the proxy answers %ld", tunnel_status);
	error_format(err, "%s%s", curl.curl_easy_strerror(code),
		     code == CURLE_PEER_FAILED_VERIFICATION ? "; see ca_file and tls_verify" : "");
	return code == CURLE_OPERATION_TIMEDOUT && sent_bytes ? -ETIMEDOUT : -EAGAIN;
}

static int request(struct http_client *client, struct hop *hop, const struct queue_batch *batch,
		   struct error *err)
{
	struct http_proxy *proxy = &client->proxy;
	AUTO_BUF struct buf entry = { 0 };

	if (http_proxy_choose(proxy, &hop->url, batch->is_cancelled, err) < 0 ||
	    find_addresses(client, proxy->url.length ? &proxy->parts : &hop->url, batch, &entry,
			   err) < 0)
		return -EAGAIN;
	if (!set_destination(client, hop))
		return error_set(err, EAGAIN, "out of memory");
	client->answer[0] = client->location[0] = '\0';

	struct curl_slist addresses = { entry.data };
	SET(RESOLVE, entry.length ? &addresses : NULL);

	CURLcode code = perform(client, batch->is_cancelled);
	SET(RESOLVE, NULL);
	/*
	 * The request may not have begun, and libcurl would then report the status of the request
	 * before.
	 */
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return error_set(err, EAGAIN, "the request was cancelled");
	return read_status(client, code, &hop->status, err);
}

/* Another port is another service, except on the way from HTTP to HTTPS. */
static bool may_have_credentials(const struct http_url *from, const struct http_url *to)
{
	if (strcasecmp(from->host, to->host) != 0)
		return false;
	if (str_equal(from->scheme, to->scheme))
		return from->port == to->port;
	return str_equal(to->scheme, "https");
}

/* Returns the redirect's URL, which the caller frees; or NULL if the answer names none. */
static char *find_location(const struct http_client *client, const struct hop *hop,
			   struct http_url *out)
{
	if (!client->location[0])
		return NULL;

	AUTO_FREE char *location = http_url_join(hop->moved_url ?: client->url, client->location);
	return location && http_url_parse(location, out) ? MOVE(location) : NULL;
}

/* Only these two statuses ask for the same request at the new address. */
static bool follow_redirect(struct http_client *client, struct hop *hop)
{
	struct http_url url;

	if (hop->status != 307 && hop->status != 308)
		return false;

	AUTO_FREE char *location = find_location(client, hop, &url);
	if (!location || !http_url_is_http(&url))
		return false;

	bool is_anonymous = hop->is_anonymous || !may_have_credentials(&hop->url, &url);
	char *moved_url = http_url_with_credentials(location, is_anonymous ? NULL : client->url);
	if (!moved_url)
		return false;
	free(hop->moved_url);
	*hop = (struct hop){ moved_url, url, is_anonymous };
	return true;
}

/* A server or a proxy may quote the request. */
static void drop_secrets(const struct http_client *client, char *text)
{
	const char *token = client->authorization ? strchr(client->authorization, ' ') : NULL;
	char url_password[9], proxy_password[9], start[9];
	const char *const secrets[] = { client->password, token ? token + 1 : NULL,
					strchr(client->url, '?'), url_password, proxy_password };

	http_url_password(client->url, url_password, sizeof(url_password));
	http_url_password(buf_str(&client->proxy.url), proxy_password, sizeof(proxy_password));
	FOR_EACH(secret, secrets, ARRAY_SIZE(secrets)) {
		STR_COPY(start, *secret ?: "");

		char *found = *start ? strstr(text, start) : NULL;
		if (found)
			*found = '\0';
	}
	text[strcspn(text, "\r\n")] = '\0';
}

/* Adds the answer to `words`, and returns what it means for the lines. */
static int judge_answer(struct http_client *client, const struct hop *hop,
			struct queue_batch *batch, struct buf *words)
{
	int rc = http_answer_judge(hop->status, client->answer, &batch->refused_count);
	struct http_url location;
	curl_off_t pause_s = 0;

	GET(RETRY_AFTER, &pause_s);
	batch->retry_after_ns = MIN(MAX(pause_s, 0), 86400) * NS_PER_S;
	buf_printf(words, " answers %ld", hop->status);
	if (hop->is_anonymous && rc == -EACCES) {
		buf_puts(words, "; credentials do not follow a redirect to another server, so "
				"configure that address if you trust it");
		return -EAGAIN;
	}

	AUTO_FREE char *moved_url = find_location(client, hop, &location);
	if (hop->status / 100 == 3 && moved_url) {
		buf_printf(words,
			   ", and is not followed to\t%s; if that is the store, configure it",
			   location.shown);
		return rc;
	}
	drop_secrets(client, client->answer);
	if (client->answer[0])
		buf_printf(words, "\t%.*s", SHOWN_ANSWER_BYTES, client->answer);
	return rc;
}

static int explain_outcome(struct http_client *client, const struct hop *hop, int rc,
			   struct queue_batch *batch, struct error *err)
{
	AUTO_BUF struct buf words = { 0 };

	if (rc == 0 && hop->status / 100 == 2)
		return 0;
	buf_puts(&words, client->target.shown);
	if (hop->moved_url)
		buf_printf(&words, " (redirected to %s)", hop->url.shown);
	buf_puts(&words, client->proxy.label);
	if (rc < 0)
		return error_wrap(err, rc, "%s", buf_str(&words));
	rc = judge_answer(client, hop, batch, &words);
	error_format(err, "%s", buf_str(&words));
	return rc;
}

int http_client_post(struct http_client *client, struct queue_batch *batch, struct error *err)
{
	AUTO_BUF struct buf packed = { 0 };
	struct hop hop = { .url = client->target };

	if ((!client->easy && !set_up(client)) ||
	    (client->uses_gzip && gzip_pack(batch->lines, batch->length, &packed) < 0)) {
		tear_down(client);
		return error_set(err, EAGAIN, "out of memory");
	}
	SET(POSTFIELDSIZE_LARGE, (curl_off_t)(client->uses_gzip ? packed.length : batch->length));
	SET(POSTFIELDS, client->uses_gzip ? packed.data : batch->lines);

	int rc = request(client, &hop, batch, err);
	for (int count = 0; count < REDIRECT_LIMIT; count++) {
		if (rc < 0 || !follow_redirect(client, &hop))
			break;
		rc = request(client, &hop, batch, err);
	}
	rc = explain_outcome(client, &hop, rc, batch, err);
	free(hop.moved_url);
	return rc;
}

/* A page that is cut off is an error, as its last number may be too. */
int http_client_get(struct http_client *client, struct buf *page, const atomic_bool *is_cancelled,
		    struct error *err)
{
	struct queue_batch batch = { .is_cancelled = is_cancelled };
	struct hop hop = { .url = client->target };

	if (!client->easy && !set_up(client)) {
		tear_down(client);
		return error_no_memory(err);
	}
	client->page = page;

	int rc = request(client, &hop, &batch, err);
	client->page = NULL;
	if (page->length > PAGE_LIMIT)
		rc = error_set(err, EFBIG, "its page has more than 64 MiB");
	else if (rc == 0 && hop.status != 200)
		rc = error_set(err, EIO, "it answers %ld", hop.status);
	return rc < 0 ? error_wrap(err, rc, "%s%s", client->target.shown, client->proxy.label) : 0;
}

void http_client_close(struct http_client *client)
{
	tear_down(client);
	http_proxy_free(&client->proxy);
}
