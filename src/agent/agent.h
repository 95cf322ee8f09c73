/* The agent's main loop: it loads the configuration, runs it, reloads it and shuts it down. */
#pragma once

#include "base/error.h"

struct agent_request {
	const char *path; /* of the main configuration file */
	const char *root; /* under which /proc and /sys are read */
	bool is_once;	  /* exit after one sample */
};

/*
 * Runs until SIGINT or SIGTERM, or until every sink's reader has gone. SIGHUP reloads the
 * configuration. Call it on the main thread, before any other thread starts.
 */
int agent_run(const struct agent_request *request, struct error *err);
