/*
 * An HTTP server on one thread, in bounded memory. Slow clients cannot lock the others out: when
 * connections run out, the longest-held one is closed, and when memory runs out, stalled ones are.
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
	const char *method; /* the only one that is served */
	uint64_t max_body_bytes;
	/* Called for each complete request that has the right path, method and credentials. */
	void (*serve)(void *context, struct http_request *request);
	void (*count_refusal)(void *context); /* called for any other request; may be NULL */
	void *context;
};

struct http_server;

/* Loads libmicrohttpd. For the main thread. */
int http_server_prepare(struct error *err);
/* The listener must be open. No request is served before http_server_start. */
int http_server_new(const struct http_service *service, struct http_server **out,
		    struct error *err);
int http_server_start(struct http_server *server, struct error *err);
/* Gives requests that are under way a moment to end. Accepts NULL. */
void http_server_free(struct http_server *server);

/* These return NULL if the request has no such header or query argument. */
const char *http_request_header(const struct http_request *request, const char *name);
const char *http_request_argument(const struct http_request *request, const char *name);
/* Answers {"error": "..."}. */
PRINTF_LIKE(3, 4)
void http_request_refuse(struct http_request *request, unsigned status, const char *format, ...);
