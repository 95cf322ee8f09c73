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
