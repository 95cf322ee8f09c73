/* How large a sink's batches may be. They shrink when they fail for their size, and grow again. */
#pragma once

#include "base/util.h"

struct batch_limit {
	size_t bytes, full_bytes;
	size_t failed_bytes;  /* of the batch that began the shrinking; 0 at full size */
	size_t good_bytes;    /* the limit before, while a larger one is on trial; else 0 */
	uint64_t good_ns;     /* and how long a batch took under it */
	uint64_t timeout_ns;  /* how long the last failure took, if it was a timeout; else 0 */
	unsigned trial_gap;   /* how many batches pass between a failure and the next trial */
	unsigned until_trial; /* and how many of them are left */
};

struct batch_limit batch_limit_of(size_t full_bytes);
static inline bool batch_limit_is_shrunk(const struct batch_limit *limit)
{
	return limit->failed_bytes;
}

/* `fitting_bytes` is what the server would take, or 0 if that is unknown. */
void batch_limit_after_too_large(struct batch_limit *limit, size_t bytes, size_t fitting_bytes);
/* Returns false if that batch is too small for its size to be the cause. */
bool batch_limit_after_timeout(struct batch_limit *limit, size_t bytes, uint64_t took_ns);
/* `was_cut` means that the batch would have had more lines under a higher limit. */
void batch_limit_after_success(struct batch_limit *limit, size_t bytes, bool was_cut,
			       uint64_t took_ns);
