/* Where and how an HTTP server listens. */
#pragma once

#include "agent/config/options.h"

struct listener {
	const char *address, *port, *path;
	const char *username, *password;
	const struct config_node *cert_file, *key_file;
	uint64_t idle_ns, request_ns, max_connections;
	bool closes_connections;
	struct lookup_cache *names;

	char target[320];
	int fd;
	struct buf cert, key;
};

extern const struct option_row listener_options[];

/* Checks the options that were read, and fills in the defaults. */
int listener_configure(struct listener *listener, const struct config_node *node,
		       struct error *err);
bool listener_is_local(const struct listener *listener);
/* A configured path that ends in a slash also serves every path below it. */
bool listener_serves(const struct listener *listener, const char *path);
/* At a reload, `predecessor` is the running listener with the same socket, or NULL. */
int listener_open(struct listener *listener, const struct listener *predecessor, struct error *err);
bool listener_shares_socket(const struct listener *listener, const struct listener *other);
void listener_close(struct listener *listener);
/* Checks credentials in constant time. The listener must have a username and a password. */
bool listener_accepts(const struct listener *listener, const char *name, const char *password);
