/*
 * An HTTP server on one thread, in bounded memory. When connections run out, the client that has
 * held one longest goes, and when memory does, one that has stalled; so slow ones cannot shut the
 * others out.
 */
#pragma once

#include "agent/delivery/listener.h"

struct request {
	struct MHD_Connection *connection;
	struct buf body; /* may be changed */

	unsigned status; /* of the answer; 200 unless it is set */
	const char *type;
	struct buf answer;
};

struct service {
	struct listener *listener;
	const char *method; /* the only one */
	uint64_t max_body_bytes;
	/* For a whole request that has the right path, method and credentials. */
	void (*serve)(void *context, struct request *request);
	void (*count_refusal)(void *context); /* of any other; may be NULL */
	void *context;
};

struct http_server;

/* Loads libmicrohttpd. For the main thread. */
int http_server_prepare(struct error *err);
/* The listener is open. Nobody is served until the start. */
int http_server_new(const struct service *service, struct http_server **out, struct error *err);
int http_server_start(struct http_server *server, struct error *err);
/* Gives requests that are under way a moment to end. Accepts NULL. */
void http_server_free(struct http_server *server);

/* NULL if it is not there. */
const char *request_header(const struct request *request, const char *name);
const char *request_argument(const struct request *request, const char *name);
/* Answers {"error": "..."}. */
PRINTF_LIKE(3, 4)
void request_refuse(struct request *request, unsigned status, const char *format, ...);
