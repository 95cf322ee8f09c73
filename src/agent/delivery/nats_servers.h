/* The servers that a NATS link may use: the configured ones, and those that a cluster announces. */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/error.h"

#define NATS_ANNOUNCED_LIMIT 32

struct nats_address {
	char host[256]; /* an IPv6 address has no brackets */
	unsigned port;
};

struct nats_server {
	struct nats_address address;
	char *credentials; /* "user:password" or a token, as the address has them; NULL for none */
};

/* It starts zeroed. */
struct nats_servers {
	struct nats_server *configured;
	size_t configured_count;
	bool has_tls_scheme;

	/* The link's own thread reads these freely. The lock is for a reload, which copies them. */
	pthread_mutex_t lock;
	struct nats_address announced[NATS_ANNOUNCED_LIMIT];
	size_t announced_count;
	size_t origin; /* the configured server through which they became known */
};

/* Addresses between commas or blanks. `port` is for those that have none. */
int nats_servers_add(struct nats_servers *servers, const char *list, const char *port,
		     struct error *err);
/* Like "a:4222,b:4222". */
void nats_servers_describe(const struct nats_servers *servers, struct buf *out);
/* Replaces the announced servers. Those that are configured too are left out. */
void nats_servers_learn(struct nats_servers *servers, char *const *urls, size_t count,
			size_t origin);
/* At a reload, from a running link with the same configured servers. */
void nats_servers_inherit(struct nats_servers *servers, struct nats_servers *running);
void nats_servers_free(struct nats_servers *servers);

/* Adds "host:port", with brackets around an IPv6 address. */
void nats_add_address(struct buf *out, const char *host, unsigned port);
