/* Finds out what a collector would not send on this machine, for `agent --check`. */
#pragma once

#include "agent/collectors/collector.h"

/*
 * Adds a line for each such metric, or one for all. The collector cannot be started afterwards.
 * False if it hangs, and so must not be freed either.
 */
bool unsent_list(struct collector *collector, struct buf *out);
