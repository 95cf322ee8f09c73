/* A connection to NATS, for a sink or a receiver. It never reconnects by itself. */
#pragma once

#include <nats/nats.h>

#include "agent/delivery/nats_servers.h"
#include "agent/delivery/trust.h"
#include "agent/delivery/watchdog.h"
#include "base/library.h"

/* clang-format off */
#define NATS_FUNCTIONS(F) \
	F(natsOptions_Create) F(natsOptions_Destroy) F(natsOptions_SetURL) \
	F(natsOptions_SetName) F(natsOptions_SetUserInfo) \
	F(natsOptions_SetUserCredentialsFromFiles) F(natsOptions_SetAllowReconnect) \
	F(natsOptions_SetTimeout) F(natsOptions_SetPingInterval) F(natsOptions_SetSecure) \
	F(natsOptions_LoadCATrustedCertificates) F(natsOptions_SkipServerVerification) \
	F(natsOptions_SetErrorHandler) F(natsOptions_SetWriteDeadline) \
	F(natsOptions_SetSendAsap) F(natsConnection_Connect) F(natsConnection_Destroy) \
	F(natsConnection_Close) F(natsConnection_IsClosed) F(natsConnection_Publish) \
	F(natsConnection_FlushTimeout) F(natsConnection_GetMaxPayload) \
	F(natsConnection_GetLastError) F(natsConnection_SubscribeSync) \
	F(natsConnection_QueueSubscribeSync) F(natsConnection_JetStream) \
	F(natsSubscription_NextMsg) F(natsSubscription_Fetch) F(natsSubscription_GetDropped) \
	F(natsSubscription_Destroy) F(natsMsg_GetData) F(natsMsg_GetDataLength) F(natsMsg_Ack) \
	F(natsMsg_InProgress) F(natsMsg_Destroy) F(natsMsgList_Destroy) F(js_Publish) \
	F(js_PullSubscribe) F(jsSubOptions_Init) F(jsCtx_Destroy) F(natsStatus_GetText) \
	F(nats_GetLastError) F(natsOptions_SetToken) F(natsOptions_SetExpectedHostname) \
	F(natsConnection_GetDiscoveredServers) F(natsConnection_Request)
/* clang-format on */

extern struct nats_functions LIBRARY_TABLE(NATS_FUNCTIONS) nats;

#define NATS_TIMEOUT_MS 2500

struct nats_link {
	const struct config_node *hosts, *credentials;
	const char *port, *subject, *user, *password;
	bool uses_jetstream;
	const struct trust *trust;
	struct lookup_cache *names;

	struct nats_servers servers;
	bool needs_tls;		     /* by the configuration */
	bool server_needs_tls;	     /* a server has demanded TLS */
	struct nats_address address; /* of the server that it is connected to */
	size_t origin;		     /* the configured server that is, or has announced, that one */
	char target[320];
	natsConnection *connection; /* NULL while there is none */
	jsCtx *jetstream;
};

extern const struct option_row nats_link_options[];

/* Checks the options that were read, and loads libnats. For the main thread. */
int nats_link_configure(struct nats_link *link, const struct config_node *node, struct error *err);
/* If the link is down, tries each server in turn, with a deadline. Fails with -EAGAIN. */
int nats_link_connect(struct nats_link *link, const atomic_bool *is_cancelled, struct error *err);
/*
 * Until watchdog_stop, setting `*is_cancelled` closes the connection, which ends any wait
 * for the server. Fails with -EAGAIN.
 */
int nats_link_watch(struct nats_link *link, const atomic_bool *is_cancelled,
		    struct watchdog *watchdog, struct error *err);
/* Describes a failure in `err`, and returns -EAGAIN. */
int nats_link_explain(const struct nats_link *link, natsStatus status, struct error *err);
/* Waits until the server has read all that was sent, and returns any error that it reported. */
natsStatus nats_link_flush(const struct nats_link *link, int64_t timeout_ms);
void nats_link_disconnect(struct nats_link *link);
void nats_link_free(struct nats_link *link);
