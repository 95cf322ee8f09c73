/* The lost time as folded stacks, the input of flame graph tools: "root;caller;function 1500". */
#pragma once

#include "base/buf.h"
#include "result/noise.h"

/* The weights are nanoseconds, and add up to the noise of all measured CPUs. */
int folded_write(struct buf *out, const struct noise_result *noise, struct error *err);
