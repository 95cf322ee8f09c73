/* The names that rules may use beside a message's: the machine's, and a processor's constants. */
#pragma once

#include "agent/config/options.h"
#include "agent/metric/expr.h"
#include "host/topology.h"

/* Start with the first two. It must stay where it is. */
struct scope {
	const struct host *host;
	const char *hostname;

	struct topology topology;		    /* read when a rule first asks for it */
	struct value *cpus[LEVELS], *lists[LEVELS]; /* each object's list of CPUs */
};

bool scope_bind(struct scope *scope, const char *name, bool is_call, struct expr_binding *out);
void scope_free(struct scope *scope);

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
