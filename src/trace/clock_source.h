/* The kernel's clock source, which stamps trace events and may be the probe's clock too. */
#pragma once

#include "trace/clock.h"

struct clock_source {
	char name[40];		/* "" if it is not known */
	bool needs_system_call; /* the vDSO cannot read it */
	bool moves_with_tick;
	uint64_t step_ns; /* the usual time from one reading to the next that differs */
};

/* Takes microseconds, or some tens of milliseconds if the clock moves only with the tick. */
struct clock_source clock_source_read(const struct host *host);
/* The lowest threshold at which a loop on this clock does not mistake its own reads for gaps. */
uint64_t clock_source_least_threshold_ns(const struct clock_source *source);
