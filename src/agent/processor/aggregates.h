/* interval_aggregates: one metric from the values that were collected in an interval. */
#pragma once

#include "agent/processor/condition.h"

struct aggregates;

/* Compiles the list. The aggregates serve one thread at a time. */
int aggregates_new(const struct config_node *list, struct scope *scope, struct aggregates **out,
		   struct error *err);
void aggregates_free(struct aggregates *aggregates);

/* Begins an interval, and discards the values of the one before. */
void aggregates_begin(struct aggregates *aggregates, int64_t start_ns, int64_t end_ns);
void aggregates_take(struct aggregates *aggregates, const struct message *message,
		     uint64_t *failure_count);
void aggregates_send(struct aggregates *aggregates, struct message_emitter *out,
		     uint64_t *failure_count);
