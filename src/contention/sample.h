/*
 * Samples what can slow a CPU without taking it away: pipeline stalls, a low clock, thermal and
 * power limits, a busy SMT sibling, and neighbours in the last-level cache. Each of these is a
 * source. A source that is missing has a reason, and does not affect the others.
 */
#pragma once

#include "base/cpuset.h"
#include "result/noise.h"

enum contention_source {
	CONTENTION_COUNTERS,
	CONTENTION_FREQUENCY,
	CONTENTION_THERMAL,
	CONTENTION_POWER,
	CONTENTION_SIBLING,
	CONTENTION_CACHE,
	CONTENTION_SOURCES,
};
extern const char *const contention_source_names[CONTENTION_SOURCES];

struct contention_request {
	const char *root;
	struct cpuset watched, probed; /* in passive mode, and with a measuring thread */
	/*
	 * 0 means one reading at the end, which may interrupt every CPU. Otherwise readings come
	 * this often, and interrupt neither the CPUs that the kernel isolates nor those in `quiet`.
	 */
	uint64_t interval_ns;
	struct cpuset quiet;
};

struct contention;

/* Fails only for lack of memory. */
int contention_open(struct contention **out, const struct contention_request *request,
		    struct error *err);
/* Takes the baseline for the first reading. Accepts NULL. */
void contention_begin(struct contention *contention);
/* Call this at least every few seconds, so that no energy counter wraps unseen. Accepts NULL. */
void contention_poll(struct contention *contention);
/* Sets `contention` of each CPU in `result`, for the time since the last reading or baseline. */
void contention_read(struct contention *contention, struct noise_result *result);
/* Returns why the last reading got nothing from the source, or NULL. */
const char *contention_missing(const struct contention *contention, enum contention_source source);
/*
 * Accepts NULL. If a resctrl reading hangs in the kernel, this returns after two seconds. The
 * monitor groups and their memory are then released in the background, once the reading ends.
 */
void contention_close(struct contention *contention);
DEFINE_AUTO(struct contention *, contention_close)
