/* A rule's condition on a message, in either of cc-metric-collector's syntaxes. */
#pragma once

#include <stdatomic.h>

#include "agent/metric/message.h"
#include "agent/processor/constant.h"
#include "agent/processor/scope.h"

struct condition {
	const struct config_node *node; /* for warnings */
	struct expr *expr;		/* NULL if it always holds */
	atomic_bool has_warned;
};

/* Where a rule finds its names, after the constants and the message's own. Each may be NULL. */
struct condition_names {
	const struct processor_constant *constants;
	struct scope *scope;
	const struct expr_names *more;
};

/* `text` is the node's value, or its key. */
int condition_compile(struct condition *out, const struct config_node *node, const char *text,
		      const struct condition_names *names, struct error *err);
/* A condition that cannot be evaluated is false, and adds to `*failure_count`. */
bool condition_test(struct condition *condition, const struct message *message,
		    uint64_t *failure_count);

static inline bool condition_holds(struct condition *condition, const struct message *message,
				   uint64_t *failure_count)
{
	return !condition->expr || condition_test(condition, message, failure_count);
}

struct value field_value(const struct message_field *field);
