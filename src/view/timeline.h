/* A result's gaps in the Trace Event format, which Perfetto opens: a track for each CPU. */
#pragma once

#include "result/run.h"

/* A CPU that has not kept its gaps shows its worst ones. */
void timeline_write(struct buf *out, const struct result *result);
