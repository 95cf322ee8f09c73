/* Drives libmicrohttpd from one thread, and enforces the limits on connections, time and memory. */

#include "agent/delivery/http_server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "base/descriptors.h"
#include "base/duration.h"
#include "base/library.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/waiter.h"

/* clang-format off */
#define FUNCTIONS(F) \
	F(MHD_start_daemon) F(MHD_stop_daemon) F(MHD_quiesce_daemon) F(MHD_run) \
	F(MHD_get_timeout) F(MHD_get_daemon_info) F(MHD_get_connection_info) \
	F(MHD_lookup_connection_value) F(MHD_basic_auth_get_username_password) F(MHD_free) \
	F(MHD_create_response_from_buffer) F(MHD_add_response_header) F(MHD_queue_response) \
	F(MHD_destroy_response)
/* clang-format on */

static struct LIBRARY_TABLE(FUNCTIONS) lib;

#define CONNECTION_BYTES (48U << 10) /* headers must fit in it */
#define SPARE_CONNECTIONS 32	     /* for new clients, while evicted ones are being closed */
#define BODIES 4		     /* this many bodies of the largest size may be in memory */
/* A body that grows by less than this in a second has stalled. A smaller one is never refused. */
#define PROGRESS_BYTES (32U << 10)
#define SWEEP_NS (100 * NS_PER_MS)
#define DRAIN_NS NS_PER_S

struct client {
	struct client *prev, *next; /* by when they connected, or last began or ended a request */
	int fd;
	uint64_t deadline_ns, body_bytes, progress_ns;
	size_t held_bytes;
	bool is_busy, is_checked, is_evicted;
	struct http_request request;
};

struct http_server {
	struct http_service service;
	struct MHD_Daemon *daemon;
	struct thread thread;
	struct waiter waiter;
	atomic_bool is_stopping;
	struct client *clients;
	size_t count, held_bytes; /* without evicted clients */
	struct buf spare;
};

int http_server_prepare(struct error *err)
{
	return library_load(LIBRARY_OF(lib, "libmicrohttpd.so.12", FUNCTIONS), err);
}

const char *http_request_header(const struct http_request *request, const char *name)
{
	return lib.MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_request_argument(const struct http_request *request, const char *name)
{
	return lib.MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

void http_request_refuse(struct http_request *request, unsigned status, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	request->status = status;
	request->type = "application/json";
	buf_clear(&request->answer);
	buf_puts(&request->answer, "{\"error\": ");
	text_add_json(&request->answer, text);
	buf_puts(&request->answer, "}\n");
}

static void count_refusal(const struct http_server *server)
{
	if (server->service.count_refusal)
		server->service.count_refusal(server->service.context);
}

static void hold(struct http_server *server, struct client *client, size_t bytes)
{
	server->held_bytes += bytes - client->held_bytes;
	client->held_bytes = bytes;
}

/* One body's memory is kept for the next, unless it is large. */
static void drop_body(struct http_server *server, struct client *client)
{
	struct buf *body = &client->request.body;

	if (body->capacity > 4 << 20)
		buf_free(body);
	buf_retire(body, &server->spare);
	hold(server, client, 0);
}

static void forget(struct http_server *server, struct client *client)
{
	drop_body(server, client);
	client->is_evicted = true;
	DL_DELETE(server->clients, client);
	server->count--;
}

/* libmicrohttpd sees the end of the stream, and closes the connection. */
static void evict(struct http_server *server, struct client *client)
{
	if (client->is_busy)
		count_refusal(server);
	shutdown(client->fd, SHUT_RDWR);
	forget(server, client);
}

static void renew(struct http_server *server, struct client *client, uint64_t ns)
{
	if (client->is_evicted)
		return;
	client->deadline_ns = clock_ns(CLOCK_MONOTONIC) + ns;
	DL_DELETE(server->clients, client);
	DL_APPEND(server->clients, client);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **place,
			  enum MHD_ConnectionNotificationCode code)
{
	struct http_server *server = context;
	const struct listener *listener = server->service.listener;
	struct client *client = *place;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		if (client && !client->is_evicted)
			forget(server, client);
		free(client);
		return;
	}
	if (server->count >= listener->max_connections)
		evict(server, server->clients);
	client = *place = calloc(1, sizeof(*client));
	if (!client)
		return;
	client->fd = lib.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			     ->connect_fd;
	client->deadline_ns =
		clock_ns(CLOCK_MONOTONIC) + MIN(listener->idle_ns, listener->request_ns);
	DL_APPEND(server->clients, client);
	server->count++;
}

/* Called once a request's first line is in. Returns what its other callbacks get. */
static void *on_request(void *context, UNUSED const char *uri, struct MHD_Connection *connection)
{
	struct http_server *server = context;
	struct client *client =
		lib.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	if (!client || client->is_evicted)
		return NULL;
	client->is_busy = true;
	client->is_checked = false;
	client->body_bytes = 0;
	client->request = (struct http_request){ connection };
	renew(server, client, server->service.listener->request_ns);
	return client;
}

static void on_request_end(void *context, UNUSED struct MHD_Connection *connection, void **place,
			   enum MHD_RequestTerminationCode how)
{
	struct http_server *server = context;
	struct client *client = *place;

	if (!client)
		return;
	if (how != MHD_REQUEST_TERMINATED_COMPLETED_OK && !client->is_evicted &&
	    !client->request.status)
		count_refusal(server);
	client->is_busy = false;
	buf_free(&client->request.answer);
	drop_body(server, client);
	renew(server, client, server->service.listener->idle_ns);
}

static bool is_authentic(const struct listener *listener, struct MHD_Connection *connection)
{
	char *password = NULL,
	     *name = lib.MHD_basic_auth_get_username_password(connection, &password);
	bool matches = listener_accepts(listener, name ?: "", password ?: "");

	lib.MHD_free(name);
	lib.MHD_free(password);
	return matches;
}

static void refuse_size(const struct http_service *service, struct http_request *request)
{
	http_request_refuse(request, 413, "the body is larger than max_body_bytes, %ju",
			    (uintmax_t)service->max_body_bytes);
}

static void check_request(const struct http_service *service, struct http_request *request,
			  const char *path, const char *method)
{
	const char *length = http_request_header(request, "Content-Length");
	uint64_t bytes;

	if (!listener_serves(service->listener, path))
		http_request_refuse(request, 404, "nothing is at this path");
	else if (!str_equal(method, service->method) &&
		 !(str_equal(method, "HEAD") && str_equal(service->method, "GET")))
		http_request_refuse(request, 405, "only %s is served", service->method);
	else if (*service->listener->username &&
		 !is_authentic(service->listener, request->connection))
		http_request_refuse(request, 401, "the user name or the password is wrong");
	else if (length && scan_u64(&length, &bytes) && bytes > service->max_body_bytes)
		refuse_size(service, request);
}

static void make_room(struct http_server *server, const struct client *client, size_t limit)
{
	struct client *other, *next;

	DL_FOREACH_SAFE(server->clients, other, next)
	if (server->held_bytes > limit && other->held_bytes && other != client)
		evict(server, other);
}

/* Frees memory by evicting stalled clients, and then by refusing the newest large bodies. */
static void limit_bodies(struct http_server *server)
{
	size_t limit = BODIES * server->service.max_body_bytes;
	struct client *client, *next;

	if (server->held_bytes <= limit)
		return;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	DL_FOREACH_SAFE(server->clients, client, next)
	if (server->held_bytes > limit && client->held_bytes &&
	    now_ns - client->progress_ns > NS_PER_S)
		evict(server, client);
	if (!server->clients)
		return;
	/* The first client's `prev` is the last one. */
	for (client = server->clients->prev; server->held_bytes > limit; client = client->prev) {
		if (!client->request.status && client->held_bytes > PROGRESS_BYTES) {
			http_request_refuse(&client->request, 503,
					    "too many large bodies are under way");
			count_refusal(server);
			drop_body(server, client);
		}
		if (client == server->clients)
			break;
	}
}

/* No answer can be given in mid-body, so a refused body is read and dropped, up to a limit. */
static bool take_body(struct http_server *server, struct client *client, const char *bytes,
		      size_t size)
{
	const struct http_service *service = &server->service;
	struct http_request *request = &client->request;

	if (!client->body_bytes || client->body_bytes % PROGRESS_BYTES + size >= PROGRESS_BYTES)
		client->progress_ns = clock_ns(CLOCK_MONOTONIC);
	client->body_bytes += size;
	if (!request->status && client->body_bytes > service->max_body_bytes) {
		refuse_size(service, request);
		count_refusal(server);
		drop_body(server, client);
	}
	if (request->status)
		return client->body_bytes <= 2 * service->max_body_bytes + (1 << 20);
	if (!request->body.data) {
		request->body = server->spare;
		server->spare = (struct buf){ 0 };
		buf_clear(&request->body);
	}
	buf_add(&request->body, bytes, size);
	hold(server, client, request->body.length);
	limit_bodies(server);
	return !request->body.failed && !client->is_evicted;
}

static enum MHD_Result answer(struct http_server *server, struct client *client)
{
	struct http_request *request = &client->request;
	size_t length = request->answer.length;
	char *text = buf_take(&request->answer);
	struct MHD_Response *response =
		text ? lib.MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_FREE)
		     : NULL;
	const struct {
		bool applies;
		const char *name, *value;
	} headers[] = {
		{ request->type, "Content-Type", request->type },
		{ request->status == 401, "WWW-Authenticate", "Basic realm=\"quietcore\"" },
		{ request->status == 405, "Allow", server->service.method },
		{ request->status == 503, "Retry-After", "1" },
		{ server->is_stopping || server->service.listener->closes_connections, "Connection",
		  "close" },
	};

	if (!response) {
		free(text);
		return MHD_NO;
	}
	drop_body(server, client);
	hold(server, client, length);
	make_room(server, client, MAX(BODIES * server->service.max_body_bytes, 64 << 20));
	FOR_EACH(header, headers, ARRAY_SIZE(headers))
		if (header->applies)
			lib.MHD_add_response_header(response, header->name, header->value);

	enum MHD_Result result =
		lib.MHD_queue_response(request->connection, request->status, response);
	lib.MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_data(void *context, UNUSED struct MHD_Connection *connection,
			       const char *path, const char *method, UNUSED const char *version,
			       const char *bytes, size_t *size, void **place)
{
	struct http_server *server = context;
	struct client *client = *place;

	if (!client || client->is_evicted)
		return MHD_NO;
	if (!client->is_checked) {
		client->is_checked = true;
		check_request(&server->service, &client->request, path, method);
		if (!client->request.status)
			return MHD_YES;
		count_refusal(server);
	} else if (*size) {
		bool goes_on = take_body(server, client, bytes, *size);

		*size = 0;
		return goes_on ? MHD_YES : MHD_NO;
	} else if (!client->request.status) {
		client->request.status = 200;
		server->service.serve(server->service.context, &client->request);
	}
	return answer(server, client);
}

/* Evicts the clients whose deadline has passed. Returns whether a request is under way. */
static bool sweep(struct http_server *server, uint64_t now_ns)
{
	struct client *client, *next;
	bool is_busy = false;

	DL_FOREACH_SAFE(server->clients, client, next)
	if (now_ns >= client->deadline_ns)
		evict(server, client);
	else
		is_busy |= client->is_busy;
	return is_busy;
}

static void *serve(void *context)
{
	struct http_server *server = context;
	struct pollfd events = {
		lib.MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN
	};
	uint64_t sweep_ns = 0, end_ns = UINT64_MAX;

	for (;;) {
		MHD_UNSIGNED_LONG_LONG ms;

		lib.MHD_run(server->daemon);

		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		if (server->is_stopping && end_ns == UINT64_MAX) {
			end_ns = now_ns + DRAIN_NS;
			close_fd(&(int){ lib.MHD_quiesce_daemon(server->daemon) });
			waiter_clear(&server->waiter);
		}
		if (now_ns >= sweep_ns || end_ns != UINT64_MAX) {
			bool is_busy = sweep(server, now_ns);

			if (end_ns != UINT64_MAX && (!is_busy || now_ns >= end_ns))
				return NULL;
			sweep_ns = now_ns + (is_busy ? SWEEP_NS : 10 * SWEEP_NS);
		}
		if (lib.MHD_get_timeout(server->daemon, &ms) != MHD_YES || ms)
			waiter_wait(&server->waiter,
				    server->clients ? sweep_ns : now_ns + DURATION_MAX, &events, 1);
	}
}

DEFINE_AUTO(struct http_server *, http_server_free)

int http_server_new(const struct http_service *service, struct http_server **out, struct error *err)
{
	const struct listener *listener = service->listener;
	AUTO(http_server_free) struct http_server *server = calloc(1, sizeof(*server));

	if (!server)
		return error_no_memory(err);
	*server = (struct http_server){ *service, .waiter = WAITER_CLOSED };
	descriptors_reserve(listener->max_connections + SPARE_CONNECTIONS);

	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)buf_str(&listener->cert) },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)buf_str(&listener->key) },
		{ MHD_OPTION_END }
	};
	int rc = waiter_open(&server->waiter, err);
	if (rc < 0)
		return rc;
	server->daemon = lib.MHD_start_daemon(
		MHD_USE_EPOLL | (listener->cert_file ? MHD_USE_TLS : 0), 0, NULL, NULL, on_data,
		server, MHD_OPTION_LISTEN_SOCKET, fcntl(listener->fd, F_DUPFD_CLOEXEC, 0),
		MHD_OPTION_CONNECTION_LIMIT,
		(unsigned)listener->max_connections + SPARE_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT,
		(unsigned)MIN(howmany(listener->idle_ns, NS_PER_S), 86400),
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_URI_LOG_CALLBACK,
		on_request, server, MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
		MHD_OPTION_ARRAY, tls + (listener->cert_file ? 0 : 2), MHD_OPTION_END);
	if (!server->daemon)
		return error_set(err, EINVAL, "cannot serve %s%s", listener->target,
				 listener->cert_file ? "; are cert_file and key_file a pair in PEM?"
						     : "");
	*out = MOVE(server);
	return 0;
}

int http_server_start(struct http_server *server, struct error *err)
{
	return thread_start(&server->thread, "http", serve, server, err);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	/* A running thread closes the socket as it drains, and it must not be closed twice. */
	bool has_socket = !server->thread.is_running;
	server->is_stopping = true;
	waiter_wake(&server->waiter);
	thread_join(&server->thread, UINT64_MAX);
	/* Stopping would shut down the socket, which the next configuration may share. */
	if (server->daemon) {
		if (has_socket)
			close_fd(&(int){ lib.MHD_quiesce_daemon(server->daemon) });
		lib.MHD_stop_daemon(server->daemon);
	}
	waiter_close(&server->waiter);
	buf_free(&server->spare);
	free(server);
}
