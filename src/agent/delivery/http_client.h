/* Posts batches to one URL and turns each answer into a code for the queue, or fetches a page. */
#pragma once

#include "agent/delivery/http_proxy.h"
#include "agent/delivery/queue.h"
#include "agent/delivery/trust.h"

/*
 * Set the first group of members, and leave the rest zero. Nothing is connected until the first
 * post.
 */
struct http_client {
	const char *url;
	const char *username, *password; /* for Basic; NULL or empty for none */
	const char *authorization;	 /* the header's whole value, used without a username */
	uint64_t timeout_ns, idle_ns;
	bool uses_gzip;
	const struct trust *trust;
	struct lookup_cache *names;
	struct http_proxy proxy;

	struct http_url target;
	struct buf *page; /* during a GET, it takes the whole body */
	void *multi, *easy;
	struct curl_slist *headers, *anonymous_headers;
	char answer[4096], location[2048]; /* the start of the last answer's body, and its header */
};

/* Checks the URL, and loads libcurl. For the main thread. */
int http_client_prepare(struct http_client *client, struct error *err);
int http_client_post(struct http_client *client, struct queue_batch *batch, struct error *err);
/* Fetches the URL into `page`, which may have up to 64 MiB. A client either posts or fetches. */
int http_client_get(struct http_client *client, struct buf *page, const atomic_bool *is_cancelled,
		    struct error *err);
void http_client_close(struct http_client *client);
/* Appends `text`, percent-encoded for a URL's query. */
void http_add_escaped(struct buf *out, const char *text);
