/* The constants that add_base_env defines for a processor's conditions. */
#pragma once

#include "agent/config/node.h"
#include "agent/metric/expr.h"

/* A value of the configuration, as one of the language. */
struct scope_constant {
	const char *key;
	struct value value;
	struct scope_constant *members;
	struct value *items;
	size_t count;
};

/* `out` starts zeroed, must stay where it is, and must be freed after a failure too. */
int constant_read(struct scope_constant *out, const struct config_node *node);
bool constant_bind(const struct scope_constant *object, const char *name, struct expr_binding *out);
void constant_free(struct scope_constant *constant);
