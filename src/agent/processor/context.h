/* What the main file and the router say to all sinks and receivers. */
#pragma once

#include "agent/processor/processor.h"
#include "host/user.h"

struct context {
	struct scope scope; /* it has the host's name */
	const char *hostname_tag;
	uint64_t interval_ns;
	const struct user *user; /* that we shall become; its name is NULL if none */
};
