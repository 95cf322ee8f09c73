/* The agent's main loop: it loads the configuration, runs it, reloads it and shuts it down. */
#pragma once

#include "agent/agent_request.h"
#include "base/error.h"

/*
 * Runs until SIGINT or SIGTERM, or until every sink's reader has gone. SIGHUP reloads the
 * configuration. Call it on the main thread, before any other thread starts.
 */
int agent_run(const struct agent_request *request, struct error *err);
