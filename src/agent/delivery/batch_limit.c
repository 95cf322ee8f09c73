/* Shrinks the limit after a failure, and tries a larger one from time to time. */

#include "agent/delivery/batch_limit.h"

#define LEAST_BYTES_AFTER_TIMEOUT 1024
#define FIRST_TRIAL_GAP 8
#define LONGEST_TRIAL_GAP 128

struct batch_limit batch_limit_of(size_t full_bytes)
{
	return (struct batch_limit){ .bytes = full_bytes,
				     .full_bytes = full_bytes,
				     .trial_gap = FIRST_TRIAL_GAP };
}

/* A trial that fails goes back to the limit that worked, and the next one comes later. */
static void shrink(struct batch_limit *limit, size_t failed_bytes, size_t new_bytes)
{
	if (limit->good_bytes && limit->good_bytes < failed_bytes) {
		new_bytes = limit->good_bytes;
		limit->trial_gap = MIN(2 * limit->trial_gap, LONGEST_TRIAL_GAP);
	}
	if (!limit->failed_bytes)
		limit->failed_bytes = failed_bytes;
	limit->bytes = MAX(new_bytes, 1);
	limit->good_bytes = 0;
	limit->until_trial = limit->trial_gap;
}

void batch_limit_after_too_large(struct batch_limit *limit, size_t bytes, size_t fitting_bytes)
{
	shrink(limit, bytes, bytes / 2);
	if (fitting_bytes && fitting_bytes < bytes)
		limit->bytes = fitting_bytes;
	limit->timeout_ns = 0;
}

/* Each step costs a whole timeout, so the steps are large. */
bool batch_limit_after_timeout(struct batch_limit *limit, size_t bytes, uint64_t took_ns)
{
	if (bytes <= LEAST_BYTES_AFTER_TIMEOUT)
		return false;
	shrink(limit, bytes, MAX(bytes / 4, LEAST_BYTES_AFTER_TIMEOUT));
	limit->timeout_ns = took_ns;
	return true;
}

void batch_limit_after_success(struct batch_limit *limit, size_t bytes, bool was_cut,
			       uint64_t took_ns)
{
	if (!batch_limit_is_shrunk(limit))
		return;
	if (limit->good_bytes && bytes > limit->good_bytes) {
		if (limit->bytes >= MIN(limit->failed_bytes, limit->full_bytes)) {
			*limit = batch_limit_of(limit->full_bytes);
			return;
		}
		/* If time grows with size, a quick batch will show when there is room for more. */
		bool took_longer =
			limit->timeout_ns && took_ns > limit->good_ns + limit->good_ns / 2;
		limit->good_bytes = 0;
		limit->until_trial = took_longer ? LONGEST_TRIAL_GAP : 0;
	}
	if (!was_cut)
		return;

	bool has_time_to_spare = took_ns < limit->timeout_ns / 3;
	if (limit->until_trial && !has_time_to_spare) {
		limit->until_trial--;
		return;
	}
	limit->until_trial = 0;
	limit->good_bytes = MAX(bytes, limit->good_bytes);
	limit->good_ns = took_ns;
	limit->bytes = MIN(2 * limit->bytes, limit->full_bytes);
}
