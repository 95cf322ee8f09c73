/*
 * A stretch in which a watched thread wanted its CPU and did not have it. Its end is held back for
 * a moment, as the softirq or the switch that follows an interrupt belongs to the same stall.
 */
#pragma once

#include "base/duration.h"

#define STALL_JOIN_NS (10 * NS_PER_US)
/* Waking on an idle CPU takes some time, which is no gap unless it is this long, or breaks a limit.
 */
#define STALL_WAKING_LIMIT_NS NS_PER_MS

/* Start from `{ 0 }`. */
struct stall {
	uint64_t since_ns; /* 0 if there is none */
	uint64_t until_ns; /* 0 while it lasts */
	bool is_waking;	   /* so far it is only such a wake-up */
};

static inline bool stall_lasts(const struct stall *stall)
{
	return stall->since_ns && !stall->until_ns;
}

static inline bool stall_counts(const struct stall *stall, uint64_t now_ns,
				uint64_t waking_limit_ns)
{
	return stall->since_ns &&
	       (!stall->is_waking ||
		(stall->until_ns ?: now_ns) - stall->since_ns >= waking_limit_ns);
}

/* What may follow the change. */
enum stall_start {
	STALL_FRESH,
	STALL_SEQUEL, /* of an interrupt that has just ended */
	STALL_WAKING,
};

/* Notes whether the CPU is withheld from now on. Returns an earlier stall that is now complete. */
static inline struct stall stall_set(struct stall *stall, bool is_stalled, enum stall_start start,
				     uint64_t now_ns)
{
	struct stall done = { 0 };

	if (stall->until_ns && (now_ns - stall->until_ns > STALL_JOIN_NS ||
				(is_stalled && (start != STALL_SEQUEL || stall->is_waking)))) {
		done = *stall;
		*stall = (struct stall){ 0 };
	}
	if (is_stalled && !stall->since_ns)
		*stall = (struct stall){ now_ns, .is_waking = start == STALL_WAKING };
	if (is_stalled)
		stall->until_ns = 0;
	else if (stall_lasts(stall))
		stall->until_ns = now_ns;
	return done;
}
