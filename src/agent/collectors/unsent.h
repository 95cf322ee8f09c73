/* Finds out what a collector would not send on this machine, for `agent --check`. */
#pragma once

#include "agent/collectors/collector.h"

/* Adds a line for each such metric, or one for all. The collector cannot be started afterwards. */
void unsent_list(struct collector *collector, struct buf *out);
