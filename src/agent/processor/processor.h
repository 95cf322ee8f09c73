/*
 * A processor applies the rules of process_messages, which drop, rename and retag messages. The
 * router, each receiver and each sink may have one. docs/processor.md describes the stages.
 */
#pragma once

#include "agent/processor/condition.h"

struct processor;

struct processor_request {
	const struct config_node *rules;  /* the value of process_messages; may be NULL */
	const struct config_node *legacy; /* the router's object, for its older keys; may be NULL */
	const struct config_node *meta_as_tags; /* texts; may be NULL */
	bool has_all_meta_as_tags;
	const char *group_tag; /* unless NULL, the meta key group goes to this tag first */
	struct scope *scope;
};

/* The older keys, for reading the router's object. */
extern const struct option_row processor_legacy_options[];

/* `*out` is NULL if there is no rule. */
int processor_new(const struct processor_request *request, struct processor **out,
		  struct error *err);
/* Returns false if the message is dropped. Any thread may call it. Accepts NULL. */
bool processor_apply(struct processor *processor, struct message *message, uint64_t *failure_count);
/* The same, but a dropped message passes the later stages too. */
bool processor_apply_all(struct processor *processor, struct message *message,
			 uint64_t *failure_count);
size_t processor_rule_count(const struct processor *processor);
void processor_free(struct processor *processor);
