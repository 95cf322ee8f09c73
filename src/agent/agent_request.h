/* What the command line asks of the agent. */
#pragma once

#include "base/util.h"

struct agent_request {
	const char *path;     /* of the main configuration file */
	const char *root;     /* under which /proc and /sys are read */
	bool is_once;	      /* exit after one sample */
	uint64_t interval_ns; /* in place of the configured one, unless it is 0 */
};
