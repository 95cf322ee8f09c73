/*
 * An HTTP server on one thread, in bounded memory. When connections run out, the client that has
 * held one longest goes, and when memory does, one that has stalled; so slow ones cannot shut the
 * others out.
 */
#pragma once

#include "agent/delivery/listener.h"

struct http_request {
	struct MHD_Connection *connection;
	struct buf body; /* may be changed */

	unsigned status; /* of the answer; 200 unless it is set */
	const char *type;
	struct buf answer;
};

struct http_service {
	struct listener *listener;
	const char *method; /* the only one */
	uint64_t max_body_bytes;
	/* For a whole request that has the right path, method and credentials. */
	void (*serve)(void *context, struct http_request *request);
	void (*count_refusal)(void *context); /* of any other; may be NULL */
	void *context;
};

struct http_server;

/* Loads libmicrohttpd. For the main thread. */
int http_server_prepare(struct error *err);
/* The listener is open. Nobody is served until the start. */
int http_server_new(const struct http_service *service, struct http_server **out,
		    struct error *err);
int http_server_start(struct http_server *server, struct error *err);
/* Gives requests that are under way a moment to end. Accepts NULL. */
void http_server_free(struct http_server *server);

/* NULL if it is not there. */
const char *http_request_header(const struct http_request *request, const char *name);
const char *http_request_argument(const struct http_request *request, const char *name);
/* Answers {"error": "..."}. */
PRINTF_LIKE(3, 4)
void http_request_refuse(struct http_request *request, unsigned status, const char *format, ...);
