/* Takes line protocol from a NATS subject, or from a JetStream consumer that relays share. */

#include <stdatomic.h>
#include <string.h>

#include "agent/delivery/nats_link.h"
#include "agent/receivers/receiver.h"
#include "base/duration.h"
#include "base/thread.h"

#define POLL_MS 200
#define RECONNECT_NS NS_PER_S
#define FETCH_COUNT 16
#define FETCH_MS 500
#define LAST_FLUSH_MS 500
/* A message that is neither acknowledged nor extended in this time goes to another relay. */
#define ACK_WAIT_NS (10 * NS_PER_S)
#define EXTEND_ACK_NS (2 * NS_PER_S)
/* A consumer that was deleted, or has lost its leader, may just fall silent. */
#define SILENCE_NS (30 * NS_PER_S)

struct nats_receiver {
	struct receiver receiver;
	struct nats_link link;
	struct trust trust;
	const char *group;
	struct thread thread;
	atomic_bool is_stopping;
};

static void list_options(struct receiver *receiver, struct option_table *tables)
{
	static const struct option_row rows[] = {
		{ "queue_group", option_name, offsetof(struct nats_receiver, group) }, { 0 }
	};
	struct nats_receiver *self = (void *)receiver;

	tables[0] = (struct option_table){ rows, self };
	tables[1] = (struct option_table){ nats_link_options, &self->link };
	tables[2] = (struct option_table){ trust_options, &self->trust };
}

static int configure(struct receiver *receiver, struct error *err)
{
	struct nats_receiver *self = (void *)receiver;

	self->link.trust = &self->trust;
	self->link.names = receiver->context->names;
	if (self->group &&
	    strpbrk(self->group, self->link.uses_jetstream ? " \t\r\n.*>/\\" : " \t\r\n"))
		return node_fail(
			receiver->node, err,
			"queue_group cannot hold a blank, nor with jetstream any of . * > / \\");
	return nats_link_configure(&self->link, receiver->node, err);
}

static const char *target(const struct receiver *receiver)
{
	return ((const struct nats_receiver *)receiver)->link.target;
}

/* libnats gives each message its own bytes, which may be modified and end with a NUL. */
static void take(struct nats_receiver *self, natsMsg *message)
{
	struct error why;

	receiver_take(&self->receiver, (char *)nats.natsMsg_GetData(message),
		      nats.natsMsg_GetDataLength(message), &(struct receiver_line_defaults){ 0 },
		      &why);
}

static natsStatus follow(struct nats_receiver *self, natsSubscription *subscription)
{
	struct receiver *receiver = &self->receiver;
	int64_t counted = 0, dropped;
	natsStatus status = NATS_OK;

	/* What the library already holds is taken before the receiver stops. */
	for (uint64_t end_ns = UINT64_MAX; clock_ns(CLOCK_MONOTONIC) < end_ns;) {
		natsMsg *message = NULL;

		if (self->is_stopping && end_ns == UINT64_MAX)
			end_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S / 2;
		status = nats.natsSubscription_NextMsg(&message, subscription,
						       self->is_stopping ? 1 : POLL_MS);
		if (status == NATS_OK) {
			receiver->out->admit(receiver->out, nats.natsMsg_GetDataLength(message),
					     false);
			take(self, message);
			receiver->out->flush(receiver->out);
			nats.natsMsg_Destroy(message);
		} else if (status == NATS_SLOW_CONSUMER &&
			   nats.natsSubscription_GetDropped(subscription, &dropped) == NATS_OK) {
			notices_report(
				&receiver->notices,
				"messages are lost, as they come faster than they are taken");
			stats_add(&receiver->stats,
				  &(struct stats_flow){ .failed = dropped - counted });
			counted = dropped;
		} else if (status != NATS_TIMEOUT || self->is_stopping) {
			break;
		}
		if (status == NATS_TIMEOUT)
			notices_end_round(&receiver->notices);
	}
	return status;
}

static void extend_ack_deadline(const natsMsgList *list, uint64_t *due_ns)
{
	if (clock_ns(CLOCK_MONOTONIC) < *due_ns)
		return;
	*due_ns = clock_ns(CLOCK_MONOTONIC) + EXTEND_ACK_NS;
	FOR_EACH(message, list->Msgs, list->Count)
		nats.natsMsg_InProgress(*message, NULL);
}

/* Acknowledges the messages once every sink has delivered or spooled all their lines. */
static void relay(struct nats_receiver *self, const natsMsgList *list)
{
	struct message_emitter *out = self->receiver.out;
	uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + EXTEND_ACK_NS;
	size_t bytes = 0;

	FOR_EACH(message, list->Msgs, list->Count)
		bytes += nats.natsMsg_GetDataLength(*message);
	while (!out->admit(out, bytes, true)) {
		if (self->is_stopping)
			return;
		sleep_ns(20 * NS_PER_MS);
		extend_ack_deadline(list, &due_ns);
	}
	FOR_EACH(message, list->Msgs, list->Count)
		take(self, *message);
	out->flush(out);
	/* After a stop is requested, the sinks get one more second. */
	bool was_stopping = false;
	while (!out->settle(out, was_stopping ? NS_PER_S : POLL_MS * NS_PER_MS)) {
		if (was_stopping)
			return;
		was_stopping = self->is_stopping;
		extend_ack_deadline(list, &due_ns);
	}
	FOR_EACH(message, list->Msgs, list->Count)
		nats.natsMsg_Ack(*message, NULL);
}

static natsStatus pull(struct nats_receiver *self, natsSubscription *subscription)
{
	uint64_t heard_ns = clock_ns(CLOCK_MONOTONIC);

	while (!self->is_stopping && clock_ns(CLOCK_MONOTONIC) < heard_ns + SILENCE_NS) {
		natsMsgList list = { 0 };
		natsStatus status = nats.natsSubscription_Fetch(&list, subscription, FETCH_COUNT,
								FETCH_MS, NULL);

		if (status != NATS_OK && status != NATS_TIMEOUT)
			return status;
		notices_end_round(&self->receiver.notices);
		if (list.Count) {
			relay(self, &list);
			heard_ns = clock_ns(CLOCK_MONOTONIC);
		}
		nats.natsMsgList_Destroy(&list);
	}
	return nats_link_flush(&self->link, self->is_stopping ? LAST_FLUSH_MS : NATS_TIMEOUT_MS);
}

static natsStatus subscribe_plainly(struct nats_receiver *self, natsSubscription **out)
{
	const struct nats_link *link = &self->link;
	natsStatus status;

	if (self->group)
		status = nats.natsConnection_QueueSubscribeSync(out, link->connection,
								link->subject, self->group);
	else
		status = nats.natsConnection_SubscribeSync(out, link->connection, link->subject);
	if (status != NATS_OK)
		return status;
	return nats_link_flush(link, NATS_TIMEOUT_MS);
}

static natsStatus subscribe(struct nats_receiver *self, natsSubscription **out)
{
	const struct nats_link *link = &self->link;
	const char *durable = self->group ?: "quietcore";
	jsSubOptions options;

	if (!link->uses_jetstream)
		return subscribe_plainly(self, out);
	nats.jsSubOptions_Init(&options);
	options.Config.AckWait = ACK_WAIT_NS;

	natsStatus status = nats.js_PullSubscribe(out, link->jetstream, link->subject, durable,
						  NULL, &options, NULL);
	if (status != NATS_ERR)
		return status;
	/* An administrator may have made the consumer, with another AckWait. */
	return nats.js_PullSubscribe(out, link->jetstream, link->subject, durable, NULL, NULL,
				     NULL);
}

static int listen_once(struct nats_receiver *self, struct error *err)
{
	natsSubscription *subscription = NULL;
	struct watchdog watchdog;
	int rc = nats_link_connect(&self->link, &self->is_stopping, err);

	if (rc == 0)
		rc = nats_link_watch(&self->link, &self->is_stopping, &watchdog, err);
	if (rc < 0)
		return self->is_stopping ? 0 : rc;

	natsStatus status = subscribe(self, &subscription);
	watchdog_stop(&watchdog);

	bool has_conflict =
		status == NATS_ERR && strstr(nats.nats_GetLastError(NULL) ?: "", "consumer");
	if (status == NATS_OK)
		status = self->link.uses_jetstream ? pull(self, subscription)
						   : follow(self, subscription);
	else if (self->link.uses_jetstream && status == NATS_ERR)
		status = NATS_NO_RESPONDERS;

	/* The library puts a place in its source before the server's words. */
	const char *last = strstr(nats.nats_GetLastError(NULL) ?: "", "): ");
	char reason[120];
	STR_COPY(reason, last ? last + 3 : "it gave no reason");
	/* Closed first, so that the library cannot delete a consumer that it has made. */
	nats.natsConnection_Close(self->link.connection);
	nats.natsSubscription_Destroy(subscription);
	nats_link_disconnect(&self->link);
	if (has_conflict)
		return error_set(err, EAGAIN,
				 "%s: the consumer %.80s has another subject, or is no pull "
				 "consumer; choose another queue_group",
				 self->link.target, self->group ?: "quietcore");
	if (status == NATS_OK || self->is_stopping)
		return 0;
	if (status == NATS_ERR && self->link.uses_jetstream)
		return error_set(err, EAGAIN, "%s: the server ended the pull: %s",
				 self->link.target, reason);
	return nats_link_explain(&self->link, status, err);
}

static void *listen_for_ever(void *context)
{
	struct nats_receiver *self = context;
	struct error why;

	while (!self->is_stopping) {
		if (listen_once(self, &why) == 0)
			continue;
		notices_report(&self->receiver.notices, "%s; it keeps trying", why.text);
		stats_add(&self->receiver.stats, &(struct stats_flow){ .failed = 1 });
		/* The pause is random, so that relays do not reconnect together. */
		for (uint64_t step = 2 + random_u64() % 9; step; step--) {
			if (self->is_stopping)
				break;
			sleep_ns(RECONNECT_NS / 10);
		}
	}
	return NULL;
}

/* The configured servers of the receiver that it replaces may all be down by now. */
static int open_receiver(struct receiver *receiver, struct receiver *const *running, size_t count,
			 UNUSED struct error *err)
{
	FOR_EACH(other, running, count)
		if ((*other)->type == receiver->type && str_equal(target(*other), target(receiver)))
			nats_servers_inherit(&((struct nats_receiver *)receiver)->link.servers,
					     &((struct nats_receiver *)*other)->link.servers);
	return 0;
}

static int start(struct receiver *receiver, struct error *err)
{
	return thread_start(&((struct nats_receiver *)receiver)->thread, "nats", listen_for_ever,
			    receiver, err);
}

/* The flag cancels a look-up, a connect and a subscription. The other waits are short. */
static void stop(struct receiver *receiver)
{
	struct nats_receiver *self = (void *)receiver;

	self->is_stopping = true;
	thread_join(&self->thread, UINT64_MAX);
}

static void close_receiver(struct receiver *receiver)
{
	nats_link_free(&((struct nats_receiver *)receiver)->link);
}

const struct receiver_type nats_receiver = {
	.name = "nats",
	.source = "NatsReceiver",
	.size = sizeof(struct nats_receiver),
	.list_options = list_options,
	.configure = configure,
	.target = target,
	.open = open_receiver,
	.start = start,
	.stop = stop,
	.close = close_receiver,
};
