/* Which proxy a request goes through. The agent chooses it, so that errors can name it. */
#pragma once

#include <stdatomic.h>

#include "agent/config/options.h"
#include "agent/delivery/http_url.h"
#include "base/buf.h"

/* Set the first group of members, and leave the rest zero. */
struct http_proxy {
	const char *key; /* a URL; empty to forbid any proxy; NULL to follow the environment */
	struct lookup_cache *names;

	/* Of the last choice: */
	struct buf url; /* empty for none */
	struct http_url parts;
	/* Like " through the proxy http://host:3128 (from http_proxy)", or empty. */
	char label[340];
	char known_host[256]; /* the last host that was looked up */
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
