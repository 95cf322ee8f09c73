/* Which proxy a request goes through. We choose it, and not libcurl, so that we can name it. */
#pragma once

#include <stdatomic.h>

#include "agent/config/options.h"
#include "agent/delivery/http_url.h"
#include "base/buf.h"

/* Start with the first part. */
struct http_proxy {
	const char *key; /* a URL; empty to forbid any proxy; NULL to follow the environment */
	struct lookup_cache *names;

	/* Of the last choice: */
	struct buf url; /* empty for none */
	struct http_url parts;
	char label[340]; /* like " through the proxy http://host:3128 (from http_proxy)", or empty
			  */
	char known_host[256]; /* the last one whose addresses were looked at */
	bool is_known_host_local;
	uint64_t known_until_ns;
};

option_reader option_proxy; /* const char *, as `key` above */

/* Checks the key. libcurl must be loaded. */
int http_proxy_prepare(struct http_proxy *proxy, struct error *err);
/* Fails with -EAGAIN if the variable that applies holds no proxy's address. */
int http_proxy_choose(struct http_proxy *proxy, const struct http_url *target,
		      const atomic_bool *is_cancelled, struct error *err);
void http_proxy_free(struct http_proxy *proxy);
