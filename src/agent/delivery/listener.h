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

/* After the options are read. */
int listener_configure(struct listener *listener, const struct config_node *node,
		       struct error *err);
bool listener_is_local(const struct listener *listener);
/* A path that ends in a slash stands for all below it. */
bool listener_serves(const struct listener *listener, const char *path);
/* At a reload, `twin` is the running one that has the same socket, or NULL. */
int listener_open(struct listener *listener, const struct listener *predecessor, struct error *err);
bool listener_shares_socket(const struct listener *listener, const struct listener *other);
void listener_close(struct listener *listener);
/* Whether these are its credentials, which it must have. It compares in constant time. */
bool listener_accepts(const struct listener *listener, const char *name, const char *password);
