/*
 * Looks up host names with a deadline. getaddrinfo() cannot be cancelled, so it runs on its own
 * thread. A name has at most one such thread however often it is requested, and a late answer is
 * cached for the next request. Any thread may call these functions.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

/* The last answer for each name. It counts references, as a look-up may outlive its caller. */
struct lookup_cache;

/* Returns NULL if memory ran out. */
struct lookup_cache *lookup_cache_new(void);
struct lookup_cache *lookup_cache_ref(struct lookup_cache *cache);
/* Accepts NULL. */
void lookup_cache_unref(struct lookup_cache *cache);

/* Numeric addresses. An IPv6 address has no brackets. */
struct lookup_addresses {
	size_t count;
	char texts[8][64];
};

struct lookup_request {
	const char *host;
	uint64_t max_age_ns;		 /* a cached answer of this age is used as it is */
	uint64_t deadline_ns;		 /* on the monotonic clock */
	const atomic_bool *is_cancelled; /* may be NULL */
};

/* While the name service is slow or down, this gives its last answer. Fails with -EAGAIN. */
int lookup_host(struct lookup_cache *cache, const struct lookup_request *request,
		struct lookup_addresses *out, struct error *err);
/* Whether `host` is an IP address, and so needs no look-up. */
bool host_is_address(const char *host);
/* Whether `host` is localhost, a name below that, or an address that means this machine. */
bool host_is_loopback(const char *host);
