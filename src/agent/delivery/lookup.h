/*
 * Looks a host's name up, with a deadline. The C library's look-up cannot be called off, so it runs
 * on a thread of its own. A name has at most one such thread, however often it is asked for, and an
 * answer that comes too late serves the next question. Any thread may call these functions.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

/* As digits; an IPv6 address has no brackets. */
struct lookup_addresses {
	size_t count;
	char texts[8][64];
};

struct lookup_request {
	const char *host;
	uint64_t max_age_ns;		 /* an earlier answer of this age will do */
	uint64_t deadline_ns;		 /* on the monotonic clock */
	const atomic_bool *is_cancelled; /* may be NULL */
};

/* While the name service is slow or down, its last answer stands. Fails with -EAGAIN. */
int lookup_host(const struct lookup_request *request, struct lookup_addresses *out,
		struct error *err);
/* Whether it is an IP address, and so needs no look-up. */
bool host_is_address(const char *host);
/* Whether it is localhost, a name below that, or an address that means this machine. */
bool host_is_loopback(const char *host);
