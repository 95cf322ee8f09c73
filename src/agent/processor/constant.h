/* The constants that add_base_env defines for a processor's conditions. */
#pragma once

#include "agent/config/node.h"
#include "agent/metric/expr.h"

/* A value of the configuration, as a value of the expression language. */
struct processor_constant {
	const char *key;
	struct value value;
	struct processor_constant *members;
	struct value *items;
	size_t count;
};

/* `out` starts zeroed, and must not move afterwards. A failure leaves it zeroed. */
int constant_read(struct processor_constant *out, const struct config_node *node,
		  struct error *err);
bool constant_bind(const struct processor_constant *object, const char *name,
		   struct expr_binding *out);
void constant_free(struct processor_constant *constant);
