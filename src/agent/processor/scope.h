/* The names with which rules ask about the machine: its host name and its topology. */
#pragma once

#include "agent/config/options.h"
#include "agent/metric/expr.h"
#include "host/topology.h"

/* Set the first two members, and leave the rest zero. It must not move once a name is bound. */
struct scope {
	const struct host *host;
	const char *hostname;

	struct topology topology;		    /* read when a rule first asks for it */
	struct value *cpus[LEVELS], *lists[LEVELS]; /* each object's list of CPUs */
};

bool scope_bind(struct scope *scope, const char *name, bool is_call, struct expr_binding *out);
void scope_free(struct scope *scope);
