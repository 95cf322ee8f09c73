/* A result's gaps in the Trace Event format, which Perfetto opens: a track for each CPU. */
#pragma once

#include "result/run.h"

/* For a CPU whose gaps the result does not list, the track has only the worst gaps. */
void timeline_write(struct buf *out, const struct result *result);
