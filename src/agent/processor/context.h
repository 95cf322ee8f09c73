/* What all sinks and receivers of one configuration share. The router owns it. */
#pragma once

#include "agent/processor/processor.h"
#include "host/user.h"

struct context {
	struct scope scope; /* it has the host's name */
	const char *hostname_tag;
	uint64_t interval_ns;
	const struct user *user;    /* that the agent switches to; its name is NULL if none */
	struct lookup_cache *names; /* for looking up hosts; shared with the next configuration */
	bool aligns_ticks;	    /* to the wall clock */
};
